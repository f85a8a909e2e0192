"""What every reader of a label format gives, and the geometry that they share."""

import math
import urllib.parse
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import Problem

Bounds = tuple[float, ...]  # left, top, right, bottom


@dataclass(frozen=True)
class Box:
    name: str
    xyxy: Bounds
    where: str  # the file and line that it came from
    visible: float = 1.0  # the share of the object, where the format tells it


@dataclass(frozen=True)
class Annotation:
    """The boxes that one label file gives for one image."""

    source: Path
    image_hints: tuple[Path, ...]  # paths that resemble the image's, best first
    boxes: list[Box]
    size: tuple[float, float] | None = None  # the image size that the boxes refer to: (1, 1) for fractions
    ignored: list[Bounds] = field(default_factory=list)  # ignore regions
    left_out: list[Problem] = field(default_factory=list)  # its shapes that give no box
    sealed: bool = False  # a pre-label file of ours, just as it was written
    confirmed: bool = False  # a person has marked the image as done


@dataclass
class Labels:
    classes: list[str] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def add(self, other: "Labels") -> None:
        self.classes += other.classes
        self.annotations += other.annotations
        self.problems += other.problems


def no_outline(where: str, kind: str, name: str) -> Problem:
    return Problem(where, f"the {kind} of {name!r} outlines no part, so it is left out. Draw a box or a polygon.")


def number(text: Any) -> float:
    try:
        value = float(str(text).replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("a number is missing" if text is None else f"{text!r} is not a number")
    return value


def image_size(width: Any, height: Any) -> tuple[float, float] | None:
    size = number(width or 0), number(height or 0)
    return size if all(size) else None


def image_hints(label_file: Path, name: str) -> tuple[Path, ...]:
    """Where an image of this name or address would lie. Label Studio gives a local file's path after `?d=`."""
    decoded = urllib.parse.unquote(name.split("?d=")[-1].split("?")[0])
    return tuple(label_file.parent / n.replace("\\", "/").lstrip("/") for n in dict.fromkeys([name, decoded]))


def bounds(points: Iterable[Any]) -> Bounds:
    """Of points given as pairs, or as x and y in turn."""
    pairs = np.reshape([number(value) for value in np.ravel(list(points))], (-1, 2))
    return (*pairs.min(axis=0).tolist(), *pairs.max(axis=0).tolist())


def from_xywh(xywh: Iterable[Any]) -> Bounds:
    left, top, width, height = map(number, xywh)
    return left, top, left + width, top + height


def rotated(box: Bounds, degrees: float, pivot: tuple[float, float] | None = None) -> Bounds:
    """The bounds of a box that is turned clockwise about `pivot`, or else about its centre."""
    if not degrees:
        return box
    centre = np.reshape(box, (2, 2)).mean(axis=0) if pivot is None else np.array(pivot)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = np.array(box)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    return bounds((corners - centre) @ [[cos, sin], [-sin, cos]] + centre)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Bounds:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return x - across, y - down, x + across, y + down
