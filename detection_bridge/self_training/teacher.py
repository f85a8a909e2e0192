"""The teacher: a frozen pretrained backbone with a small head. It is too slow to ship, but it carries from renders to
photos far better than the detector does.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from ...data.dataset import Dataset
from ...data.frames import Frame
from ...data.instances import box_areas, box_iou
from ...data.processes import read_ahead
from ...data.rendering.stage import read_elevations
from ...data.sample import Sample
from ...translation.backbones.dinov2 import Dinov2, fastest_dtype
from .camera import TILTS
from .features import CELL, Example, batches, cell_centres, example_of, patch_features
from .head import fit_head, init_head, predict_cells
from .proposals import MOST_PROPOSALS, Proposals, joined
from .pseudo_labels import PseudoLabels

PART_PX = 72  # the diameter at which the teacher is shown a typical part: about five patches
SURVEY_PX = (32.0, 110.0)  # the lengths that it first learns
LARGEST_ZOOM = 3.0
_FAINTEST = 0.1
_SAME_IOU = 0.45
_SCORED_SHARE = 0.2  # of a box's cells


class Teacher:
    def __init__(self, weights: Path, classes: Sequence[str], seed: int) -> None:
        self._backbone, self._classes, self._seed = Dinov2(weights, fastest_dtype()), classes, seed
        self._photos: dict[tuple[str, float], np.ndarray] = {}
        self.zoom = 1.0  # at which it sees the photos
        self.params: Any = init_head(len(classes), self._backbone.width, seed)

    def save(self, file: Path) -> None:
        np.savez(file, *jax.tree.leaves(self.params), zoom=self.zoom)

    def load(self, file: Path) -> None:
        with np.load(file) as stored:
            self.zoom, leaves = float(stored["zoom"]), [stored[f"arr_{i}"] for i in range(len(stored) - 1)]
        self.params = jax.tree.unflatten(jax.tree.structure(self.params), leaves)

    def examples(self, renders: Dataset) -> list[Example]:
        elevations = read_elevations(renders.root)

        def example(frame: Frame) -> Example:
            sample = frame.load()
            features = patch_features(self._backbone, sample.image)
            classes = Proposals.of(sample, self._classes).classes
            tilt = np.array([np.interp(elevations[frame.name], TILTS, row) for row in np.eye(len(TILTS))])
            return example_of(features, sample.boxes, classes, sample.ignored, sample.mask, tilt)

        return list(tqdm(read_ahead(example, renders.frames), "Features", len(renders.frames), unit="image"))

    def photo_examples(self, frames: Sequence[Frame], labels: Sequence[PseudoLabels]) -> list[Example]:
        examples = []
        for frame, (parts, ignored) in zip(frames, labels, strict=True):
            if len(parts.boxes):
                example = example_of(self._features(frame), parts.boxes * self.zoom, parts.classes, ignored * self.zoom)
                examples.append(example if frame.labelled else example.as_pseudo_labelled())
        return examples

    def learn(self, sets: Sequence[tuple[Sequence[Example], int]], steps: int, rate: float) -> None:
        """Each batch takes the given number of examples from each set."""
        self._seed += 1
        examples = batches([(group, count) for group, count in sets if group], self._seed)
        shown = tqdm(examples, "Training the teacher", steps, unit="step")
        self.params = jax.device_get(fit_head(self.params, shown, steps, rate, self._seed))

    def look_at(self, image: Sample) -> Proposals:
        """At the image's own scale."""
        return proposals_from(self.params, patch_features(self._backbone, image.image), len(self._classes), image.size)

    def propose(self, frames: Sequence[Frame]) -> list[Proposals]:
        found = []
        shown = tqdm(frames, "Finding parts", unit="photo", leave=False)
        for frame, features in zip(shown, read_ahead(self._features, frames), strict=True):
            proposals = proposals_from(self.params, features, len(self._classes), np.multiply(frame.size, self.zoom))
            found.append(proposals._replace(boxes=proposals.boxes / self.zoom))
        return found

    def tilts(self, frames: Sequence[Frame], labels: Sequence[PseudoLabels]) -> np.ndarray:
        """How likely each of the camera's `TILTS` is, by the look of the labelled parts."""
        votes = np.full(len(TILTS), 1e-6)
        for frame, (parts, _) in zip(frames, labels, strict=True):
            columns, rows = ((parts.boxes[:, :2] + parts.boxes[:, 2:]) / 2 * self.zoom / CELL).astype(int).T
            votes += predict_cells(self.params, self._features(frame), len(self._classes))[3][rows, columns].sum(axis=0)
        return votes / votes.sum()

    def _features(self, frame: Frame) -> np.ndarray:
        if (key := (frame.pixel_digest, self.zoom)) not in self._photos:
            self._photos[key] = patch_features(self._backbone, Sample(frame.load().image).zoomed(self.zoom).image)
        return self._photos[key]


def proposals_from(params: Any, features: np.ndarray, class_count: int, size: Any) -> Proposals:
    """`size` is that of the image, without its padding."""
    objectness, reach, classes, _ = predict_cells(params, features, class_count)
    centres = cell_centres(*objectness.shape)
    kept = (objectness > _FAINTEST) & (centres < size).all(axis=-1)
    boxes = np.hstack([centres[kept] - reach[kept][:, :2], centres[kept] + reach[kept][:, 2:]])
    return _grouped(Proposals(boxes.clip(0, np.tile(size, 2)), objectness[kept], classes[kept]), reach[kept])


def _grouped(cells: Proposals, reach: np.ndarray) -> Proposals:
    """One proposal for each group of cells whose boxes agree.

    Each edge is voted for mostly by the cells that lie near it, as they see it best. The objectness is the mean of the
    best cells, so that a single stray cell counts for little.
    """
    votes = cells.objectness[:, None].astype(float) ** 4 / (reach + CELL) ** 3
    free, rows = np.arange(len(votes)), [cells.select(np.arange(0))]
    while len(free) and len(rows) <= MOST_PROPOSALS:
        boxes, first = cells.boxes[free], cells.objectness[free].argmax()
        box = boxes[[first]]
        for _ in range(2):
            agree = box_iou(box, boxes)[0] > _SAME_IOU
            agree[first] = True
            box = np.average(boxes[agree], axis=0, weights=votes[free[agree]])[None]
        group, count = cells.select(free[agree]), int(_SCORED_SHARE * box_areas(box[0]) / CELL**2) + 1
        classes = np.average(group.classes, axis=0, weights=group.objectness**2)[None]
        rows.append(Proposals(box, np.sort(group.objectness)[-count:].sum(keepdims=True) / count, classes))
        free = free[~agree & (box_iou(box, boxes)[0] <= _SAME_IOU)]
    found = joined(rows)
    return found.select(np.argsort(-found.objectness, kind="stable"))
