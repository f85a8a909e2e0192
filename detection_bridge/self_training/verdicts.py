"""Which of a detector's boxes on unlabelled photos to believe."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...data.sample import box_areas, box_iou, box_overlaps
from ..evaluation import Detections

_SAME_IOU = 0.55
_RIM_PX = 2
_USUAL_PX = 32  # the side of a box at which the thresholds hold as given
_CERTAIN = 0.6  # clutter hardly ever scores this at every size
_MIN_CERTAIN, _MIN_CERTAIN_SHARE, _MIN_CERTAIN_A_PHOTO = 3, 0.05, 0.1
_TRUSTED_SHARE = 0.25  # of the labels that are certain


class Verdict(NamedTuple):
    labels: Detections
    doubts: Detections  # neither parts nor background

    def cautious(self) -> "Verdict":
        """Only the certain boxes stay labels."""
        demoted = self.labels.select(self.labels.scores < _CERTAIN)
        return Verdict(self.labels.above(_CERTAIN), _joined([demoted, self.doubts]))


def are_trusted(verdicts: Iterable[Verdict], classes: int) -> bool:
    """Whether there are labels, and they are fit to train on.

    Among much clutter, a young detector is certain of few of its boxes. And if most of the `classes` have no certain
    box, it may be blind to them, and would learn them as background.
    """
    labels = [verdict.labels for verdict in verdicts]
    certain = [name for found in labels for name in found.above(_CERTAIN).names]
    return 2 * len(set(certain)) >= classes and len(certain) >= _TRUSTED_SHARE * sum(len(f.scores) for f in labels)


def _joined(found: Sequence[Detections]) -> Detections:
    return Detections(*map(np.concatenate, zip(*found, strict=True)))


def fused(views: Sequence[Detections]) -> Detections:
    """One box for each thing that the views of one image agree on. A view that missed it gives it a score of 0."""
    every = _joined(views)
    view_of = np.repeat(np.arange(len(views)), [len(view.scores) for view in views])
    free, merged = np.ones(len(view_of), bool), Detections(every.boxes.copy(), every.names, np.zeros(len(view_of)))
    for first in np.argsort(-every.scores, kind="stable"):
        if free[first]:
            same = (
                free & (every.names == every.names[first]) & (box_iou(every.boxes[[first]], every.boxes)[0] > _SAME_IOU)
            )
            free &= ~same
            if same.any():  # a box with no area is not even like itself
                merged.boxes[first] = np.average(every.boxes[same], axis=0, weights=every.scores[same] ** 2)
                merged.scores[first] = np.mean(
                    [every.scores[same & (view_of == v)].max(initial=0) for v in range(len(views))]
                )
    return merged.select(np.argsort(-merged.scores, kind="stable")[: np.count_nonzero(merged.scores)])


def judge(
    found: Sequence[Detections], sizes: Sequence[tuple[int, int]], zoom: float, sure: float, doubtful: float
) -> list[Verdict]:
    """Sorts each photo's boxes into labels, doubts and background. `zoom` is the scale at which the detector saw them.

    Both thresholds rise with a box's size: a small part is hard to be sure of, but a large one is not, so a large
    box with a middling score is clutter, and is worth keeping as background. No box is believed if hardly any is
    certain, as the photos may show no parts.
    """
    every = _joined(found)
    believed = len(every.above(_CERTAIN).scores) >= max(
        _MIN_CERTAIN, _MIN_CERTAIN_SHARE * len(every.above(sure).scores), _MIN_CERTAIN_A_PHOTO * len(found)
    )
    # A class that the detector is never sure of must not be taught as background for that.
    rank = len(found) // 10
    skill = {name: every.scores[every.names == name] for name in set(every.names)}
    skill = {name: np.clip(np.sort(s)[::-1][min(rank, len(s) - 1)] / _CERTAIN, 0.3, 1) for name, s in skill.items()}
    verdicts = []
    for photo, size in zip(found, sizes, strict=True):
        scale = np.clip(zoom * np.sqrt(box_areas(photo.boxes)) / _USUAL_PX, 0.25, 2.5)
        # At the rim, a glimpse of anything can pass for a part.
        at_rim = np.hstack([photo.boxes[:, :2], size - photo.boxes[:, 2:]]).min(axis=1) <= _RIM_PX
        bar = np.where(at_rim, max(sure, _CERTAIN), sure * np.sqrt(scale))
        labels = _without_repeats(photo.select(np.logical_and(believed, photo.scores >= bar)))
        lowest = doubtful * scale * (1 + at_rim) * np.array([skill[name] for name in photo.names])
        doubts = photo.select(photo.scores >= lowest)
        verdicts.append(Verdict(labels, doubts.select(_covered(doubts.boxes, labels.boxes).sum(axis=1) == 0)))
    return verdicts


def _covered(boxes: np.ndarray, by: np.ndarray) -> np.ndarray:
    return box_overlaps(boxes, by) > 0.85 * box_areas(boxes)[:, None]


def _without_repeats(found: Detections) -> Detections:
    """Of two boxes of one class, one inside the other, only the surer stays, unless both are certain."""
    inside, unsure = _covered(found.boxes, found.boxes), found.scores[:, None] < _CERTAIN
    same = (inside | inside.T) & (found.names[:, None] == found.names) & unsure | (inside & inside.T)
    return found.select(~np.tril(same, -1).any(axis=1))
