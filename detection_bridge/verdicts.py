"""Which of a detector's boxes on unlabelled photos to believe."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..data.sample import box_areas, box_iou, box_overlaps
from .accuracy import Detections

_SAME_IOU = 0.55
_RIM_PX = 2
_USUAL_PX = 32  # the side of a box at which the thresholds hold as given
_CERTAIN = 0.6  # clutter hardly ever scores this at every size
_MIN_CERTAIN, _MIN_CERTAIN_SHARE = 3, 0.05
_TRUSTED_SHARE = 0.25  # of the labels that are certain


class Verdict(NamedTuple):
    labels: Detections
    doubts: Detections  # neither parts nor background

    def cautious(self) -> "Verdict":
        """Only the certain boxes stay labels."""
        demoted = self.labels.select(self.labels.scores < _CERTAIN)
        return Verdict(self.labels.above(_CERTAIN), _joined([demoted, self.doubts]))


def are_trusted(verdicts: Iterable[Verdict]) -> bool:
    """Whether the labels are fit to train on. Among much clutter, a young detector is certain of few of its boxes."""
    scores = np.concatenate([[], *(verdict.labels.scores for verdict in verdicts)])
    return bool((scores >= _CERTAIN).sum() >= _TRUSTED_SHARE * len(scores))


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
    found: Sequence[Detections],
    sizes: Sequence[tuple[int, int]],
    zoom: float,
    classes: int,
    sure: float,
    doubtful: float,
) -> list[Verdict]:
    """Sorts each photo's boxes into labels, doubts and background. `zoom` is the scale at which the detector saw them.

    Both thresholds rise with a box's size: a small part is hard to be sure of, but a large one is not, so a large
    box with a middling score is clutter, and is worth keeping as background. No box is believed if hardly any is
    certain, as the photos may show no parts; or if most of the `classes` have none, as they would become background.
    """
    every = _joined(found)
    certain = len(every.above(_CERTAIN).scores)
    believed = certain >= max(_MIN_CERTAIN, _MIN_CERTAIN_SHARE * len(every.above(sure).scores))
    believed &= 2 * len(set(every.above(_CERTAIN).names)) >= classes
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
    """Of two boxes of one class, one inside the other, only the surer stays: both show the same part."""
    inside = _covered(found.boxes, found.boxes)
    same = (inside | inside.T) & (found.names[:, None] == found.names) | (inside & inside.T)
    return found.select(~np.tril(same, -1).any(axis=1))
