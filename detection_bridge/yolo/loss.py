"""What is added to Ultralytics' loss: ignore regions, and a softmax over each part's classes.

Ignore regions pass through its augmentations as boxes of class −1. The loss takes them out again, and drops the
classification loss of the background anchors inside them.

Its sigmoids all start near zero, where a wrong class gets almost no gradient. The softmax sets the classes against each
other from the first update, so a short training tells similar classes apart sooner.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map
from ultralytics.utils.tal import make_anchors

from .dataset import IGNORED_FILE

_CLASS = -1


def add_ignore_regions(dataset: Any, root: Path) -> None:
    if not (root / IGNORED_FILE).exists():
        return
    with np.load(root / IGNORED_FILE) as file:
        regions = dict(file)
    for label in dataset.labels:
        if (rows := regions.get(Path(label["im_file"]).stem)) is not None:
            label["bboxes"] = np.vstack([label["bboxes"], rows], dtype=np.float32)
            label["cls"] = np.vstack([label["cls"], np.full((len(rows), 1), _CLASS)], dtype=np.float32)


class DetectorLoss:
    """Wraps a detector's criterion. It computes in float32, as boxes in bfloat16 would be pixels off."""

    def __init__(self, criterion: Any, softmax_weight: float = 0.0) -> None:
        self._criterion, self._softmax_weight, self._ignored = criterion, softmax_weight, torch.zeros(0)
        self._branches = [getattr(criterion, name, criterion) for name in ("one2many", "one2one")]
        for branch in self._branches:
            branch.bce = self._cross_entropy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._criterion, name)

    def __call__(self, predictions: dict[str, Any], batch: dict[str, Any]) -> Any:
        with torch.autocast(batch["img"].device.type, enabled=False):
            return self._loss(tree_map(torch.Tensor.float, predictions), batch)

    def _loss(self, predictions: dict[str, Any], batch: dict[str, Any]) -> Any:
        maps, is_region = predictions.get("one2many", predictions)["feats"], batch["cls"].view(-1) == _CLASS
        anchors, strides = make_anchors(maps, self._branches[0].stride, 0.5)
        points = anchors * strides / anchors.new_tensor(batch["img"].shape[:1:-1])
        centres, sides = batch["bboxes"][is_region, None].chunk(2, dim=-1)
        inside = ((points - centres).abs() < sides / 2).all(dim=-1).float()
        counts = inside.new_zeros(len(batch["img"]), len(points))
        self._ignored = counts.index_add_(0, batch["batch_idx"][is_region].long(), inside) > 0
        return self._criterion(predictions, batch | self._labels(batch, ~is_region))

    def _labels(self, batch: dict[str, Any], kept: torch.Tensor) -> dict[str, Any]:
        return {name: batch[name][kept] for name in ("batch_idx", "cls", "bboxes")}

    def _cross_entropy(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        counted = ~self._ignored | (targets.sum(dim=-1) > 0)
        losses = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return losses * counted[..., None] - self._softmax_weight * targets * logits.log_softmax(dim=-1)
