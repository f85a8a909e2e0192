"""Instance masks in Ultralytics: the head that predicts them, their targets and loss, and their decoding.

Ultralytics wants a polygon for every box, and a photo's labels have none. So those get their rectangle, and pass
through the augmentations with a half added to their class. The loss learns their box and class, and no mask.
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics.engine.results import Results
from ultralytics.models.yolo.segment import SegmentationPredictor
from ultralytics.nn.tasks import yaml_model_load
from ultralytics.utils.loss import v8SegmentationLoss
from ultralytics.utils.ops import xywh2xyxy

from ...data.formats.images import read_mask
from ...data.instances import box_iou, boxes_of
from .loss import DetectorLoss
from .outlines import polygon_of

_NO_MASK = 0.5
_PROTOTYPES = 32


def with_mask_head(architecture: str | dict[str, Any]) -> dict[str, Any]:
    """The other layers keep their names, so a detector's weights still fit."""
    layers = architecture if isinstance(architecture, dict) else yaml_model_load(architecture)
    *neck, (inputs, repeats, *_) = layers["head"]
    width = 256 if "scales" in layers else 64  # Ultralytics narrows it by the network's scale
    return layers | {"head": [*neck, [inputs, repeats, "Segment", ["nc", _PROTOTYPES, width]]]}


def add_polygons(dataset: Any, root: Path) -> None:
    """Gives each box of a detection dataset a polygon, from the tile's file in `masks` if there is one."""

    @functools.cache  # a tile may be listed many times
    def traced(stem: str) -> tuple[np.ndarray, list[np.ndarray]]:
        if not (file := root / "masks" / f"{stem}.png").exists():
            return np.zeros((0, 4)), []
        mask = read_mask(file)
        numbers = np.unique(mask[mask > 0])
        bounds = boxes_of(mask, int(mask.max()))[numbers - 1] / np.tile(mask.shape[::-1], 2)
        return bounds, [polygon_of(mask == number) / np.float32(mask.shape[::-1]) for number in numbers]

    for label in dataset.labels:
        boxes, (bounds, polygons) = xywh2xyxy(label["bboxes"]), traced(Path(label["im_file"]).stem)
        label["segments"] = list(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))
        overlaps = box_iou(boxes, bounds)  # Ultralytics may reorder a file's rows
        for row in np.flatnonzero(label["cls"] >= 0):
            if overlaps[row].any():
                label["segments"][row] = polygons[overlaps[row].argmax()]
            else:
                label["cls"][row] += _NO_MASK


class MaskLoss(DetectorLoss):
    """Wraps the criterion of a detector with a mask head."""

    def __init__(self, criterion: Any, softmax_weight: float = 0.0) -> None:
        super().__init__(criterion, softmax_weight)
        criterion.single_mask_loss = _known_masks_loss

    def _labels(self, batch: dict[str, Any], kept: torch.Tensor) -> dict[str, Any]:
        labels = super()._labels(batch, kept)
        masks = torch.where(labels["cls"].frac()[..., None] > 0, -1, batch["masks"][kept].float())
        return labels | {"cls": labels["cls"].floor(), "masks": masks}


def _known_masks_loss(masks: Any, coefficients: Any, prototypes: Any, boxes: Any, areas: Any) -> torch.Tensor:
    """The boxes grow by a cell, as the mask at a box's edge is interpolated from cells on both sides."""
    known, grown = masks[:, 0, 0] >= 0, boxes + boxes.new_tensor([-1.5, -1.5, 0.5, 0.5])
    return v8SegmentationLoss.single_mask_loss(
        masks[known], coefficients[known], prototypes, grown[known], areas[known]
    )


class LazyMasks(SegmentationPredictor):
    """Leaves the masks as `coefficients` of `prototypes`. Ultralytics would make each one as large as the frame."""

    def construct_result(self, found: Any, shown: Any, frame: np.ndarray, path: str, prototypes: Any) -> Results:
        result = Results(frame, path, self.model.names, boxes=found[:, :6])
        result.coefficients, result.prototypes = found[:, 6:], prototypes
        return result
