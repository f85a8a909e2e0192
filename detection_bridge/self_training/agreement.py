"""How far to trust each class when there are no test labels: the agreement of detector and teacher on the photos."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.sample import box_iou
from ..evaluation import MATCH_IOU, Detections
from .proposals import Proposals, joined

_CONFUSED = 0.25  # of a class's probability, that goes to one other class


def agreement(found: Sequence[Detections], teachers: Sequence[Proposals], classes: Sequence[str]) -> dict[str, Any]:
    """By class, `agreement` is the teacher's mean probability of that class at the detector's boxes.

    It is None for a class that the detector finds nowhere. `confused_with` has the classes that the teacher often
    sees in its place. Both can be wrong in the same way, so this is no measure of accuracy.
    """
    every = joined(teachers)
    clear = np.quantile([p.objectness.max(initial=0) for p in teachers], 0.5) if len(every.boxes) else 1
    seen, totals = np.zeros((len(classes), len(classes))), np.zeros(len(classes))
    for ours, theirs in zip(found, teachers, strict=True):
        rows, weights = np.array([classes.index(name) for name in ours.names], int), ours.scores**2
        np.add.at(totals, rows, weights)
        if len(theirs.boxes):
            support = (box_iou(ours.boxes, theirs.boxes) > MATCH_IOU) * np.minimum(
                2 * theirs.objectness / max(clear, 1e-6), 1
            )
            np.add.at(seen, rows, (weights * support.max(axis=1))[:, None] * theirs.classes[support.argmax(axis=1)])
    shares = seen / np.maximum(totals, 1e-9)[:, None]
    return {
        name: {
            "agreement": round(float(shares[i, i]), 3) if totals[i] else None,
            "confused_with": [other for j, other in enumerate(classes) if j != i and shares[i, j] >= _CONFUSED],
        }
        for i, name in enumerate(classes)
    }
