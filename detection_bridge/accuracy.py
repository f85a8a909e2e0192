"""How well detections match labels: mAP as COCO defines it, and precision and recall at one confidence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.frames import Frame
from ..data.sample import box_iou
from .confidence import CONFIDENCE

_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


class Detections(NamedTuple):
    """What a detector found in one image, most confident first."""

    boxes: np.ndarray  # (n, 4)
    names: np.ndarray  # (n,)
    scores: np.ndarray  # (n,)

    def select(self, keep: np.ndarray) -> "Detections":
        return Detections(self.boxes[keep], self.names[keep], self.scores[keep])

    def above(self, confidence: float) -> "Detections":
        return self.select(self.scores >= confidence)

    def to_json(self) -> list[dict[str, Any]]:
        rows = zip(self.names.tolist(), self.boxes.astype(float).round(1).tolist(), self.scores.tolist(), strict=True)
        return [{"name": name, "xyxy": xyxy, "score": round(score, 4)} for name, xyxy, score in rows]


def evaluate(found: Sequence[Detections], frames: Sequence[Frame]) -> dict[str, Any]:
    """Means over the classes that have labels, and the same figures for each of them under `per_class`."""
    classes = sorted({name for frame in frames for name in frame.names})
    per_class = {name: _evaluate_class(name, found, frames) for name in classes}
    metrics = ("map50", "map50_95", "precision", "recall", "f1")
    return {m: float(np.mean([row[m] for row in per_class.values()])) for m in metrics} | {"per_class": per_class}


def _evaluate_class(name: str, found: Sequence[Detections], frames: Sequence[Frame]) -> dict[str, float]:
    ours = [detections.select(detections.names == name) for detections in found]
    truths = [frame.boxes[np.array(frame.names, str) == name] for frame in frames]
    scores = np.concatenate([detections.scores for detections in ours])
    hits = np.concatenate([_hits(detections.boxes, truth) for detections, truth in zip(ours, truths, strict=True)])
    labels = sum(map(len, truths))
    ranked = hits[np.argsort(-scores, kind="stable")]
    precisions = [_average_precision(column, labels) for column in ranked.T]
    confident = hits[scores >= CONFIDENCE, 0]
    return {
        "map50": precisions[0],
        "map50_95": float(np.mean(precisions)),
        "precision": float(confident.sum() / max(len(confident), 1)),
        "recall": float(confident.sum() / labels),
        "f1": float(2 * confident.sum() / (len(confident) + labels)),
        "labels": labels,
    }


def _hits(boxes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each box and IoU threshold, whether it matches a label that no more confident box has taken."""
    hits, iou = np.zeros((len(boxes), len(_IOUS)), bool), box_iou(boxes, truth)
    free = np.ones((len(_IOUS), len(truth)), bool)
    for row in np.flatnonzero(iou.max(axis=1, initial=0) >= _IOUS[0]):
        offers = iou[row] * free
        hits[row] = offers.max(axis=1) >= _IOUS
        free[hits[row], offers.argmax(axis=1)[hits[row]]] = False
    return hits


def _average_precision(ranked_hits: np.ndarray, labels: int) -> float:
    correct = ranked_hits.cumsum()
    precision = np.append(correct / np.arange(1, len(correct) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(correct / labels, _RECALLS)].mean())
