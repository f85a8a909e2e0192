"""How far to trust each class when there are no test labels: the agreement of detector and teacher on the photos."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.instances import Instances, box_iou
from ..evaluation import MATCH_IOU
from .proposals import Proposals

_CONFUSED = 0.25  # of a class's probability, that goes to one other class
_FAINTEST = 0.3  # of a clear part's objectness


def agreement(found: Sequence[Instances], teachers: Sequence[Proposals], classes: Sequence[str]) -> dict[str, Any]:
    """By class, `agreement` is the AP50 that the detector would expect if the teacher's probabilities were right.

    It is None for a class that the detector finds nowhere. `confused_with` has the classes that the teacher often
    sees in its place. Both can be wrong in the same way, so this is no measure of accuracy.
    """
    clear = max(np.median([photo.objectness.max(initial=0) for photo in teachers]), 1e-6)
    beliefs = [
        photo.classes * (np.minimum(photo.objectness / clear, 1) ** 2 * (photo.objectness > _FAINTEST * clear))[:, None]
        for photo in teachers
    ]
    parts, rows = np.vstack(beliefs).sum(axis=0), dict[str, Any]()
    for index, name in enumerate(classes):
        ours = [detections.select(detections.is_of(name)) for detections in found]
        scores = np.concatenate([detections.scores for detections in ours])
        backing = np.vstack([_backing(d.boxes, t.boxes, b) for d, t, b in zip(ours, teachers, beliefs, strict=True)])
        hits = backing[np.argsort(-scores, kind="stable"), index]
        precisions = (hits.cumsum() - hits + 1) / np.arange(1, len(hits) + 1)
        seen_as = scores**2 @ backing
        rows[name] = {
            "agreement": round(float(hits @ precisions / max(parts[index], 1)), 3) if len(scores) else None,
            "confused_with": [
                c for c, seen in zip(classes, seen_as, strict=True) if c != name and seen > _CONFUSED * seen_as.sum()
            ],
        }
    return rows


def _backing(boxes: np.ndarray, theirs: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """For each box, the teacher's belief in a part of each class there. Each of its proposals backs one box at most."""
    backing, strengths = np.zeros((len(boxes), beliefs.shape[1])), beliefs.sum(axis=1)
    for row, overlaps in zip(backing, box_iou(boxes, theirs) > MATCH_IOU, strict=True):
        if (offers := overlaps * strengths).any():
            row[:], strengths[offers.argmax()] = beliefs[offers.argmax()], 0
    return backing
