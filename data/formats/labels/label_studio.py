"""Label Studio's JSON and JSON-MIN. Lengths are in percent of the image."""

import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree
from lxml.builder import E

from ...errors import Problem
from ..images import IMAGE_SUFFIXES
from .annotations import (
    Annotation,
    Bounds,
    Box,
    Labels,
    bounds,
    ellipse,
    from_xywh,
    image_hints,
    no_outline,
    number,
    rotated,
)

Fields = dict[str, Any]


def matches(content: Any) -> bool:
    task = content[0] if isinstance(content, list) and content else content
    if not isinstance(task, dict):
        return False
    return "annotation_id" in task or ("data" in task and bool({"annotations", "predictions"} & task.keys()))


def read(path: Path, content: list[Fields] | Fields) -> Labels:
    """Only what a person has submitted counts. A prediction, a draft or a skipped task leaves its photo unlabelled."""
    labels = Labels()
    for task in content if isinstance(content, list) else [content]:
        where = f"{path}: task {task.get('id')}"
        submitted = list(_submissions(task))
        if len(submitted) > 1:
            labels.problems.append(Problem(where, f"has {len(submitted)} annotations, of which the last is used."))
        if submitted:
            labels.annotations.append(_annotation(path, _image(path, task.get("data", task)), submitted[-1], where))
    return labels


def _submissions(task: Fields) -> Iterator[list[Fields]]:
    """The regions of each."""
    if task.get("annotation_id"):
        lists = [value for value in task.values() if isinstance(value, list)]
        yield [region for regions in lists for region in regions if isinstance(region, dict)]
    for annotation in task.get("annotations", ()):
        regions: dict[Any, Fields] = {}
        for index, result in enumerate(annotation["result"]):  # a shape and its label may be two results of one id
            regions.setdefault(result.get("id", index), {}).update(result | result.get("value", {}))
        if not annotation.get("was_cancelled"):
            yield list(regions.values())


def _image(path: Path, data: Fields) -> tuple[Path, ...]:
    for hints in (image_hints(path, value) for value in data.values() if isinstance(value, str)):
        if hints[-1].suffix.lower() in IMAGE_SUFFIXES:
            return hints
    return image_hints(path, data["image"])


def _annotation(path: Path, hints: tuple[Path, ...], regions: list[Fields], where: str) -> Annotation:
    boxes, left_out, size = [], [], None
    for region in regions:
        if not {"x", "points", "vertices", "rle", "imageDataURL"} & region.keys():
            continue  # a choice, a comment or a relation
        names = [name for key, value in region.items() if key.endswith("labels") for name in value]
        if not names:
            raise ValueError(f"a region of {hints[-1].name} has no label")
        if {"rle", "imageDataURL"} & region.keys():
            raise ValueError(f"a brush mask of {names[0]!r} on {hints[-1].name} is not read; draw a box or a polygon")
        size = number(region.get("original_width", 1)), number(region.get("original_height", 1))
        if xyxy := _bounds(region, size[0] / 100, size[1] / 100):
            boxes.append(Box(names[0], xyxy, where))
        else:
            left_out.append(no_outline(where, "keypoint or line", names[0]))
    return Annotation(path, hints, boxes, size, [], left_out, confirmed=True)


def _bounds(region: Fields, across: float, down: float) -> Bounds | None:
    if "points" in region:
        return bounds(np.multiply(region["points"], (across, down)))
    if "radiusX" not in region and "height" not in region:
        return None
    x, y, degrees = region["x"] * across, region["y"] * down, number(region.get("rotation") or 0)
    if "radiusX" in region:
        return ellipse(x, y, region["radiusX"] * across, region["radiusY"] * down, degrees)
    return rotated(from_xywh((x, y, region["width"] * across, region["height"] * down)), degrees, pivot=(x, y))


def task(file: str, size: tuple[int, int], boxes: Sequence[tuple[str, Bounds]]) -> Fields:
    """One photo with its boxes as a prediction. `file` is its path from the folder that Label Studio serves."""
    results = []
    for index, (name, (left, top, right, bottom)) in enumerate(boxes):
        shares = (np.divide([left, top, right - left, bottom - top], size * 2) * 100).tolist()
        value = dict(zip(("x", "y", "width", "height"), shares, strict=True))
        results.append(
            {"id": f"box{index}", "type": "rectanglelabels", "from_name": "label", "to_name": "image"}
            | {"original_width": size[0], "original_height": size[1]}
            | {"value": value | {"rotation": 0, "rectanglelabels": [name]}}
        )
    address = f"/data/local-files/?d={urllib.parse.quote(file)}"
    return {"data": {"image": address}, "predictions": [{"model_version": "cad2real", "result": results}]}


def interface(classes: Sequence[str]) -> bytes:
    """The labelling interface that goes with `task`."""
    choices = E.RectangleLabels(*(E.Label(value=name) for name in classes), name="label", toName="image")
    return etree.tostring(E.View(E.Image(name="image", value="$image"), choices), pretty_print=True)
