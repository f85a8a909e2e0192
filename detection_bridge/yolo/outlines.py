"""The geometry of a part's mask: its polygon, a point to pick it at, and the angle of its long axis."""

from typing import Any, NamedTuple

import cv2
import numpy as np

_SAMPLES = 96  # along a box's long side, whatever its size
_CORE = 0.5  # of the mask's usual logit; a hole that is barely seen is still a dip below this
_DEEP = 0.85  # of the greatest distance from an edge
_ELONGATED = 1.25  # length over width, under which a part has no long axis


class Outline(NamedTuple):
    """In pixels of the frame."""

    polygon: np.ndarray  # (n, 2) the outer edge of the largest visible piece
    pick: np.ndarray  # (2,)
    angle: float | None  # degrees from +x towards +y, in [0, 180)

    def to_json(self) -> dict[str, Any]:
        angle = None if self.angle is None else round(self.angle, 1) % 180
        return {"polygon": self.polygon.round(1).tolist(), "pick": self.pick.round(1).tolist(), "angle": angle}


def polygon_of(mask: np.ndarray) -> np.ndarray:
    """One polygon with the mask's bounds. It reaches each hole and further piece by a cut that it returns along."""
    contours = cv2.findContours(np.ascontiguousarray(mask, np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygon, *others = sorted((contour[:, 0] for contour in contours), key=len, reverse=True)
    for other in others:
        here, there = divmod(int(np.square(polygon[:, None] - other).sum(axis=-1).argmin()), len(other))
        polygon = np.vstack([polygon[: here + 1], other[there:], other[: there + 1], polygon[here:]])
    corner, span = polygon.min(axis=0), np.ptp(polygon, axis=0)
    return (corner + (polygon - corner) * (span + 1) / np.maximum(span, 1)).astype(np.float32)


def outline_of(logits: np.ndarray, cell: np.ndarray, box: np.ndarray) -> Outline:
    """`logits` is the mask on a grid over the frame, whose cells are `cell` pixels wide and high."""
    sides = np.maximum(box[2:] - box[:2], 1e-3)
    counts = np.ceil(_SAMPLES * sides / sides.max()).astype(int)
    step = sides / counts
    to_grid = np.column_stack([np.diag(step / cell), (box[:2] + step / 2) / cell - 0.5])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    inside = cv2.warpAffine(logits, to_grid, counts.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    if inside.max() <= 0:  # then its likeliest pixels stand for the part
        inside += 1e-3 - np.quantile(inside, 0.75)
    mask = (inside > 0).astype(np.uint8)

    def in_the_frame(points: np.ndarray) -> np.ndarray:
        return box[:2] + (points + 0.5) * step

    edge = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    polygon = cv2.approxPolyDP(edge, 0.7, closed=True)[:, 0]
    return Outline(in_the_frame(polygon), in_the_frame(_pick_point(inside)), long_axis(in_the_frame(_points(mask))))


def _points(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask)[:, ::-1]


def _pick_point(logits: np.ndarray) -> np.ndarray:
    """Of the points that are about as far from every edge and hole as any is, the nearest to the centroid."""
    core = logits >= _CORE * np.quantile(logits[logits > 0], 0.9)
    depth = cv2.distanceTransform(np.pad(core, 1).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    deep = _points(depth >= _DEEP * depth.max())
    return deep[np.linalg.norm(deep - _points(logits > 0).mean(axis=0), axis=1).argmin()]


def long_axis(points: np.ndarray) -> float | None:
    """The angle of the principal axis of (n, 2) points, or None if they spread about as far across it."""
    (across, along), axes = np.linalg.eigh(np.cov(points.T, bias=True))
    return float(np.degrees(np.arctan2(*axes[::-1, 1])) % 180) if along > _ELONGATED**2 * across else None
