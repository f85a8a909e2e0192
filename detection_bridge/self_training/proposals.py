"""Boxes that may hold a part, each with the probability of every class."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.folders import is_fresh, staged
from ...data.instances import Instances, box_iou

_SAME_IOU = 0.5  # boxes that overlap more show one part
_VOTE_IOU = 0.6
MOST_PROPOSALS = 300  # in one image


class Proposals(NamedTuple):
    """Of one image, the highest objectness first."""

    boxes: np.ndarray  # (n, 4)
    objectness: np.ndarray  # (n,) from 0 to 1: that the box fits a part of any class
    classes: np.ndarray  # (n, classes) each row sums to 1

    @classmethod
    def of(cls, found: Instances, classes: Sequence[str]) -> "Proposals":
        """Labels, which have no scores, are certain."""
        objectness = found.scores if len(found.scores) else np.ones(len(found.boxes))
        return cls(found.boxes, objectness, (np.array(found.names, str)[:, None] == np.array(classes)).astype(float))

    def select(self, keep: np.ndarray) -> "Proposals":
        return Proposals(self.boxes[keep], self.objectness[keep], self.classes[keep])

    def detections(self, classes: Sequence[str]) -> Instances:
        scores = self.objectness * self.classes.max(axis=1)
        names = tuple(classes[index] for index in self.classes.argmax(axis=1))
        return Instances(boxes=self.boxes, names=names, scores=scores).select(np.argsort(-scores, kind="stable"))


def joined(proposals: Sequence[Proposals]) -> Proposals:
    return Proposals(*map(np.concatenate, zip(*proposals, strict=True)))


def fused(views: Sequence[Proposals], say: Sequence[float] = ()) -> Proposals:
    """Non-maximum suppression with no class, over one or more views of an image, in which the suppressed boxes vote.

    A part's objectness is its mean over the views, so one that a view misses loses that view's share. `say` has
    each view's weight in that mean and in the vote on the class, if they differ.
    """
    every = joined(views)
    view_of = np.repeat(np.arange(len(views)), [len(view.boxes) for view in views])
    says = np.array(say or [1] * len(views))[view_of]
    free, rows = np.ones(len(view_of), bool), [every.select(np.arange(0))]
    while free.any() and len(rows) <= MOST_PROPOSALS:
        first = np.argmax(np.where(free, every.objectness, -1))
        iou = box_iou(every.boxes[[first]], every.boxes)[0] * free
        iou[first] = 1  # even if it has no area
        same, voters = np.flatnonzero(iou > _SAME_IOU), every.select(iou > _VOTE_IOU)
        free[same] = False
        in_views = np.zeros(len(views))
        np.maximum.at(in_views, view_of[same], every.objectness[same])
        weights = voters.objectness[None] + 1e-9
        votes = weights * says[iou > _VOTE_IOU]
        box, classes = weights**2 @ voters.boxes / (weights**2).sum(), votes @ voters.classes / votes.sum()
        rows.append(Proposals(box, np.average(in_views, weights=say or None, keepdims=True), classes))
    merged = joined(rows)
    return merged.select(np.argsort(-merged.objectness, kind="stable"))


def stored_proposals(out: Path, key: str, propose: Callable[[Path], Mapping[str, Proposals]]) -> dict[str, Proposals]:
    """A stage that keeps proposals by the photo's name. `propose` may leave other files in the folder that it gets."""
    if not is_fresh(out, key):
        with staged(out, "proposals", key) as partial:
            found = propose(partial)
            arrays = [array for proposals in found.values() for array in proposals]
            np.savez(partial / "proposals.npz", *arrays, names=np.array(list(found), str))
    return read_proposals(out)


def read_proposals(folder: Path) -> dict[str, Proposals]:
    with np.load(folder / "proposals.npz") as stored:
        names = stored["names"].tolist()
        return {name: Proposals(*(stored[f"arr_{3 * i + j}"] for j in range(3))) for i, name in enumerate(names)}
