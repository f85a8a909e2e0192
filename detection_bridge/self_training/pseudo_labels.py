"""Which proposals on unlabelled photos become pseudo-labels, which ignore regions, and which background."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...data.frames import Frame
from ...data.instances import box_areas, box_overlaps
from .proposals import Proposals, joined

_UNNAMED, _EVEN_ODDS = 0.25, 0.45
_BIN = 0.025  # of a reference score
_DEEP, _SLOPE = 0.55, 0.45  # a valley's height, of the peak above it; how far towards that peak the threshold lies
_INSIDE = 0.8  # of a box's area
_CLEAR, _RIVAL = 0.75, 0.85  # of a class's reference score; of its best proposal in the photo


class Thresholds(NamedTuple):
    """All but the first are the config's `pseudo_labels`, which docs/config.md explains."""

    label: float  # of a class's reference score: a proposal above it is a pseudo-label, as is one above a `valley`
    least: float
    ignored: float
    reference: float
    weakest: float
    singly: float
    outranked: float
    expected: float
    look_alikes: float


class PseudoLabels(NamedTuple):
    """Of one photo."""

    parts: Proposals
    ignored: np.ndarray  # (n, 4)

    @classmethod
    def given(cls, frame: Frame, classes: Sequence[str]) -> "PseudoLabels":
        """The user's own labels."""
        return cls(Proposals.of(frame, classes), frame.ignored)

    def on(self, frame: Frame, classes: Sequence[str], least: np.ndarray) -> Frame:
        """The frame with these labels. A part whose likeliest class has under that class's `least` is ignored."""
        known = self.parts.classes.max(axis=1) >= least[self.parts.classes.argmax(axis=1)]
        names = tuple(classes[index] for index in self.parts.classes[known].argmax(axis=1))
        boxes, ignored = self.parts.boxes[known], np.vstack([self.ignored, self.parts.boxes[~known]])
        return replace(frame, labelled=True, boxes=boxes.round(1), names=names, ignored=ignored.round(1))


def naming_thresholds(classes: np.ndarray, named: float) -> np.ndarray:
    """For each class, the probability at which a part gets its name. `classes` has the probabilities of all parts.

    It is `named`, or as much lower as keeps most of the class's parts, down to about even odds. A class
    between two others is never certain, and with no labels of its own it would be swallowed by them.
    """
    likeliest, names = classes.max(axis=1), classes.argmax(axis=1)
    usual = [np.quantile(likeliest[names == k], _UNNAMED) if k in names else 1 for k in range(classes.shape[1])]
    return np.clip(usual, _EVEN_ODDS, 1).clip(max=named)


def reference_scores(proposals: Sequence[Proposals], thresholds: Thresholds) -> np.ndarray:
    """For each class, the objectness that its clearest parts get.

    A class that the teacher is less sure of gets a lower one, or it would be learnt as background. It is never far
    under the others', or a class that no photo shows would be forced onto whatever is most like it.
    """
    best = _best_of_each_class(proposals)
    of_all = np.quantile(best.max(axis=1), thresholds.reference)
    return np.maximum(np.quantile(best, thresholds.reference, axis=0), thresholds.weakest * of_all)


def valley(scores: np.ndarray) -> float:
    """Where the scores' histogram has two modes, parts and clutter, a threshold just above the gap. Else infinity."""
    counts = gaussian_filter1d(np.bincount((scores / _BIN).astype(int), minlength=2).astype(float), 2.5, mode="nearest")
    peaks = np.maximum.accumulate(counts[::-1])[::-1]
    ratios = (counts + 0.5) / (peaks + 0.5)  # the half keeps a few stray scores from making a mode
    ratios[: np.argmax(np.diff(counts) < 0)] = 1  # below the lowest mode there is no gap
    lowest = len(ratios) - 1 - ratios[::-1].argmin()
    return _BIN * (lowest + _SLOPE * counts[lowest:].argmax()) if ratios[lowest] < _DEEP else np.inf


def rival_shares(proposals: Sequence[Proposals], references: np.ndarray) -> np.ndarray:
    """For each class, how often a photo that shows it clearly has a second proposal that is nearly as good.

    That is seldom in an assembly or a kit, where the class comes singly, and usual in a heap.
    """
    best = _best_of_each_class(proposals)
    second = _best_of_each_class([photo.select(~_leading(photo)) for photo in proposals])
    clear = best > _CLEAR * references
    return ((clear & (second > _RIVAL * best)).sum(axis=0) + 1) / (clear.sum(axis=0) + 2)


def lowered(proposals: Sequence[Proposals], usual: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """For each class, the least objectness of a pseudo-label if it comes singly.

    The fewer photos seem to lack the class, the likelier a faint one is a hidden part, so it falls from the `usual`.
    But they may truly lack it, so it stays above most of the look-alikes that the other photos show beside the part.
    """
    shown = _best_of_each_class(proposals) >= usual
    look_alikes = _best_of_each_class([photo.select(_apart(photo)) for photo in proposals])
    above = [
        np.quantile(scores[where], thresholds.look_alikes) if where.any() else 1
        for scores, where in zip(look_alikes.T, shown.T, strict=True)
    ]
    return np.clip(above, usual * (~shown).mean(axis=0).clip(thresholds.expected), usual)


def filter_pseudo_labels(proposals: Sequence[Proposals], thresholds: Thresholds) -> list[PseudoLabels]:
    """The number of ignore regions follows that of the pseudo-labels. So among many parts the faint ones are ignored,
    and among few parts in much clutter the clutter is background. A photo's best proposal of a class never is.

    Of a class that comes singly, only that best one can be a pseudo-label. Any far behind it is a look-alike.
    """
    if not proposals:
        return []
    proposals = [photo.select(~_repeats(photo)) for photo in proposals]
    references = reference_scores(proposals, thresholds)
    share = min(thresholds.label, valley(np.concatenate([_relative(photo, references) for photo in proposals])))
    single = rival_shares(proposals, references) < thresholds.singly
    lowest = np.maximum(share * references, thresholds.least)
    lowest = np.where(single, lowered(proposals, lowest, thresholds), lowest)
    proposals = [
        photo.select(~_look_alikes(photo, single, share * references, thresholds.outranked)) for photo in proposals
    ]
    relative = [_relative(photo, references) for photo in proposals]
    chosen = [(_relative(p, lowest) >= 1) & (_leading(p) | ~single[p.classes.argmax(axis=1)]) for p in proposals]
    others = np.sort(np.concatenate(relative)[~np.concatenate(chosen)])[::-1]
    count = round(thresholds.ignored * (len(joined(proposals).boxes) - len(others)))
    faintest = share / 6
    floor = max(others[count] if count < len(others) else 0, faintest)
    return [
        PseudoLabels(photo.select(labels), photo.boxes[~labels & (scores > np.where(_leading(photo), faintest, floor))])
        for photo, labels, scores in zip(proposals, chosen, relative, strict=True)
    ]


def _best_of_each_class(proposals: Sequence[Proposals]) -> np.ndarray:
    """(photos, classes) of objectness."""
    best = np.zeros((len(proposals), proposals[0].classes.shape[1]))
    for row, photo in zip(best, proposals, strict=True):
        np.maximum.at(row, photo.classes.argmax(axis=1), photo.objectness)
    return best


def _relative(photo: Proposals, by_class: np.ndarray) -> np.ndarray:
    return photo.objectness / by_class[photo.classes.argmax(axis=1)].clip(1e-6)


def _look_alikes(photo: Proposals, single: np.ndarray, least: np.ndarray, outranked: float) -> np.ndarray:
    """Those far behind their class's best, if that reaches its `least`."""
    names, best = photo.classes.argmax(axis=1), _best_of_each_class([photo])[0]
    return (single & (best >= least))[names] & (_relative(photo, best) < outranked) & _apart(photo)


def _apart(photo: Proposals) -> np.ndarray:
    """Those that do not touch the best of their class. One that does may be a piece of it."""
    names = photo.classes.argmax(axis=1)
    return ~((box_overlaps(photo.boxes, photo.boxes) > 0) & (names[:, None] == names) & _leading(photo)).any(axis=1)


def _leading(photo: Proposals) -> np.ndarray:
    """The best proposal of each class."""
    return np.isin(np.arange(len(photo.boxes)), np.unique(photo.classes.argmax(axis=1), return_index=True)[1])


def _repeats(photo: Proposals) -> np.ndarray:
    """The proposals that hold or lie in a clearly better one of their class: a piece of a part, or several as one."""
    areas, names = box_areas(photo.boxes), photo.classes.argmax(axis=1)
    nested = box_overlaps(photo.boxes, photo.boxes) > _INSIDE * np.minimum(areas[:, None], areas)
    alike = (names[:, None] == names) | (np.minimum(areas[:, None], areas) > 0.25 * np.maximum(areas[:, None], areas))
    return (nested & alike & (photo.objectness[:, None] < 0.9 * photo.objectness)).any(axis=1)
