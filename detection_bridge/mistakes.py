"""What a detector gets wrong at one confidence: misses, false alarms, confused classes and counts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.frames import Frame
from ..data.instances import Instances
from .evaluation import MATCH_IOU, match, share_ignored

_CONFIDENCES = np.arange(1, 10) / 10


class Comparison(NamedTuple):
    """One photo's boxes beside its labels. Boxes that only an ignore region accounts for are left out."""

    frame: Frame
    found: Instances
    label: np.ndarray  # (boxes,) the label that each box lies on, of whatever class, or -1
    right: np.ndarray  # (boxes,) whether it has that label's class too

    @property
    def unseen(self) -> np.ndarray:
        """The labels that no box lies on."""
        return np.setdiff1d(np.arange(len(self.frame.names)), self.label)

    @property
    def misses(self) -> int:
        """A part that is given the wrong class is both a miss and a false alarm, as it is for recall and precision."""
        return len(self.frame.names) - int(self.right.sum())

    @property
    def false_alarms(self) -> int:
        return int((~self.right).sum())


def compare(found: Instances, frame: Frame, confidence: float) -> Comparison:
    """Boxes first match labels of their own class, as for mAP50. Those left then match the labels left."""
    found = found.above(confidence)
    label = np.full(len(found.boxes), -1)

    def pair(ours: np.ndarray, theirs: np.ndarray) -> None:
        # The appended -1 is what a box with no match picks.
        label[ours] = np.append(np.flatnonzero(theirs), -1)[match(found.boxes[ours], frame.boxes[theirs])[:, 0]]

    for name in set(frame.names):
        pair(found.is_of(name), frame.is_of(name))
    right = label >= 0
    scored = right | (share_ignored(found.boxes, frame.ignored) < MATCH_IOU)
    pair(scored & ~right, ~np.isin(np.arange(len(frame.names)), label))
    return Comparison(frame, found.select(scored), label[scored], right[scored])


def analyse(
    found: Sequence[Instances], frames: Sequence[Frame], classes: Sequence[str], confidence: float
) -> dict[str, Any]:
    """`confusion`, `count_error` and `counts` at `confidence`, and `thresholds`: a row for it and for each tenth."""
    compared = {
        level: [compare(ours, frame, level) for ours, frame in zip(found, frames, strict=True)]
        for level in sorted({confidence, *_CONFIDENCES.tolist()})
    }
    counts = _counts(compared[confidence], classes)
    return {
        "confusion": {"classes": list(classes), "matrix": _confusion(compared[confidence], classes).tolist()},
        "count_error": counts["error"],
        "counts": counts | {"per_class": {name: _counts(compared[confidence], [name]) for name in classes}},
        "thresholds": [{"confidence": level, **_rates(photos, classes)} for level, photos in compared.items()],
    }


def _confusion(photos: Sequence[Comparison], classes: Sequence[str]) -> np.ndarray:
    """Rows are labels and columns are boxes. The last row holds boxes on no part, and the last column unseen parts."""
    matrix = np.zeros((len(classes) + 1,) * 2, int)
    for photo in photos:
        rows = np.array([*map(classes.index, photo.frame.names), -1])
        np.add.at(matrix, (rows[photo.label], np.array(list(map(classes.index, photo.found.names)), int)), 1)
        np.add.at(matrix, (rows[photo.unseen], -1), 1)
    return matrix


def _counts(photos: Sequence[Comparison], classes: Sequence[str]) -> dict[str, Any]:
    """Of these classes together. `error` is the mean absolute difference on a photo."""
    labelled = np.array([sum(name in classes for name in photo.frame.names) for photo in photos])
    found = np.array([sum(name in classes for name in photo.found.names) for photo in photos])
    return {
        "labelled": int(labelled.sum()),
        "found": int(found.sum()),
        "error": float(np.abs(found - labelled).mean()),
        "exact_photos": int((found == labelled).sum()),
    }


def _rates(photos: Sequence[Comparison], classes: Sequence[str]) -> dict[str, Any]:
    misses, alarms = np.array([(photo.misses, photo.false_alarms) for photo in photos]).T
    return {
        "misses_per_frame": float(misses.mean()),
        "false_alarms_per_frame": float(alarms.mean()),
        "count_error": _counts(photos, classes)["error"],
        "flawless_photos": int((misses + alarms == 0).sum()),
    }
