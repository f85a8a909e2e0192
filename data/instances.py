"""The parts in one image, whether a person labelled them, the renderer placed them or a detector found them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import scipy.ndimage


@dataclass(frozen=True, eq=False, kw_only=True)
class Instances:
    """A `Sample` is these with the image's pixels, and a `Frame` these with its file."""

    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))  # (n, 4) left, top, right, bottom in pixels
    names: tuple[str, ...] = ()  # the class of each box
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (n,) a detector's, falling; labels have none
    mask: np.ndarray | None = None  # (height, width); k marks the part in boxes[k - 1], and 0 none
    # (m, 4) ignore regions: boxes in which what is not labelled counts neither as a part nor as background
    ignored: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))

    def __iter__(self) -> Iterator[np.ndarray]:
        """Gives three arrays, for `boxes, names, scores = detector(image)`."""
        return iter((self.boxes, np.array(self.names, str), self.scores))

    def is_of(self, name: str) -> np.ndarray:
        """For each box, whether it has this class."""
        return np.array(self.names, str) == name

    def select(self, keep: np.ndarray) -> Self:
        """`keep` is true for the parts to keep, or lists them by index."""
        kept, renumbered = np.arange(len(self.boxes))[keep], np.zeros(len(self.boxes) + 1, np.uint16)
        renumbered[kept + 1] = np.arange(len(kept)) + 1
        return replace(
            self,
            boxes=self.boxes[keep],
            names=tuple(self.names[index] for index in kept),
            scores=self.scores[keep] if len(self.scores) else self.scores,
            mask=None if self.mask is None else renumbered[self.mask],
        )

    def above(self, confidence: float) -> Self:
        return self.select(self.scores >= confidence)

    def to_json(self) -> list[dict[str, Any]]:
        rows = zip(self.names, self.boxes.astype(float).round(1).tolist(), self.scores.tolist(), strict=True)
        return [{"name": name, "xyxy": xyxy, "score": round(score, 4)} for name, xyxy, score in rows]


def boxes_of(mask: np.ndarray, count: int) -> np.ndarray:
    """The bounds of the values 1 to `count`. One that is absent gets an empty box."""
    windows = scipy.ndimage.find_objects(mask, count) if count else []
    return np.array(
        [(w[1].start, w[0].start, w[1].stop, w[0].stop) if w else (0,) * 4 for w in windows], float
    ).reshape(-1, 4)


def box_sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return box_sides(boxes).clip(0).prod(axis=-1)


def box_overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that each box of `a` (rows) shares with each of `b` (columns)."""
    a, b = a[:, None], b[None]
    return box_areas(np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], -1))


def box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = box_overlaps(a, b)
    return shared / np.maximum(box_areas(a)[:, None] + box_areas(b) - shared, 1e-9)
