"""How well detections match labels: mAP as COCO defines it, and precision and recall at one confidence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.instances import Instances, box_areas, box_iou, box_overlaps
from .confidence import CONFIDENCE

MATCH_IOU = 0.5
_IOUS = np.linspace(MATCH_IOU, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_RESAMPLES = 1000


class _Ranking(NamedTuple):
    """One class's detections in all photos, most confident first."""

    scores: np.ndarray  # (n,)
    hits: np.ndarray  # (n, IoU thresholds)
    scored: np.ndarray  # (n, IoU thresholds) false for a box that hits nothing and lies in an ignore region
    photos: np.ndarray  # (n,) which each is in
    labels: np.ndarray  # how many each photo has


def evaluate(found: Sequence[Instances], frames: Sequence[Instances], confidence: float = CONFIDENCE) -> dict[str, Any]:
    """Means over the classes that have labels, and the same figures for each of them under `per_class`.

    If some frames show no part, `false_alarms` is the mean number of confident boxes on those. Ignore regions count
    as COCO's crowds do, for every class.
    """
    per_class = {name: _figures(ranking, confidence) for name, ranking in _rankings(found, frames).items()}
    names = ("map50", "map50_95", "precision", "recall", "f1", "map_by_iou")
    means = {name: np.mean([row[name] for row in per_class.values()], axis=0).tolist() for name in names}
    empty = [(ours.above(confidence).boxes, f.ignored) for ours, f in zip(found, frames, strict=True) if not f.names]
    if alarms := [np.sum(share_ignored(boxes, regions) < MATCH_IOU) for boxes, regions in empty]:
        means["false_alarms"] = float(np.mean(alarms))
    return means | {"map50_interval": interval(resampled_map50(found, frames)), "per_class": per_class}


def resampled_map50(found: Sequence[Instances], frames: Sequence[Instances]) -> np.ndarray:
    """mAP50 on bootstrap samples of the photos. Every call draws the same ones, so detectors can be compared."""
    rankings = _rankings(found, frames).values()
    samples = np.random.default_rng(0).multinomial(len(frames), np.ones(len(frames)) / len(frames), _RESAMPLES)
    rows = [
        [_average_precision(r.hits[:, 0], r.labels @ n, n[r.photos] * r.scored[:, 0]) for r in rankings if r.labels @ n]
        for n in samples
    ]
    return np.array([np.mean(row) if row else np.nan for row in rows])


def interval(resampled: np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.nanpercentile(resampled, [2.5, 97.5]).tolist()


def _rankings(found: Sequence[Instances], frames: Sequence[Instances]) -> dict[str, _Ranking]:
    rankings = {}
    for name in sorted({name for frame in frames for name in frame.names}):
        ours = [detections.select(detections.is_of(name)) for detections in found]
        truths = [frame.boxes[frame.is_of(name)] for frame in frames]
        scores = np.concatenate([detections.scores for detections in ours])
        hits = np.concatenate([match(d.boxes, truth) >= 0 for d, truth in zip(ours, truths, strict=True)])
        shares = np.concatenate([share_ignored(d.boxes, f.ignored) for d, f in zip(ours, frames, strict=True)])
        scored = hits | (shares[:, None] < _IOUS)
        photos = np.repeat(np.arange(len(ours)), [len(detections.scores) for detections in ours])
        order = np.argsort(-scores, kind="stable")
        rankings[name] = _Ranking(
            scores[order], hits[order], scored[order], photos[order], np.array(list(map(len, truths)))
        )
    return rankings


def _figures(ranking: _Ranking, confidence: float) -> dict[str, Any]:
    labels = int(ranking.labels.sum())
    confident = ranking.hits[(ranking.scores >= confidence) & ranking.scored[:, 0], 0]
    precisions = [_average_precision(h, labels, s) for h, s in zip(ranking.hits.T, ranking.scored.T, strict=True)]
    return {
        "map50": precisions[0],
        "map50_95": float(np.mean(precisions)),
        "precision": float(confident.sum() / max(len(confident), 1)),
        "recall": float(confident.sum() / labels),
        "f1": float(2 * confident.sum() / (len(confident) + labels)),
        "map_by_iou": precisions,  # at 0.5, 0.55 and so on
        "labels": labels,
    }


def match(boxes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each box and each IoU threshold from 0.5, the best label that no earlier box has taken, or -1."""
    matches, iou = np.full((len(boxes), len(_IOUS)), -1), box_iou(boxes, truth)
    free = np.ones((len(_IOUS), len(truth)), bool)
    for row in np.flatnonzero(iou.max(axis=1, initial=0) >= MATCH_IOU):
        offers = iou[row] * free
        hit, best = offers.max(axis=1) >= _IOUS, offers.argmax(axis=1)
        matches[row, hit] = best[hit]
        free[hit, best[hit]] = False
    return matches


def share_ignored(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The most of each box's area that one ignore region covers."""
    return box_overlaps(boxes, regions).max(axis=1, initial=0) / np.maximum(box_areas(boxes), 1e-9)


def _average_precision(ranked_hits: np.ndarray, labels: int, counts: np.ndarray) -> float:
    """`counts` is how many times each detection is in the sample."""
    correct = (ranked_hits * counts).cumsum()
    precision = np.append(correct / np.maximum(counts.cumsum(), 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(correct / labels, _RECALLS)].mean())
