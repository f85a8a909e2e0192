"""Images as the teacher sees them: the backbone's patch features, and the head's targets on their grid."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...data.instances import box_areas, box_sides
from ...data.sample import Sample
from ...translation.backbones.dinov2 import PATCH
from .camera import TILTS
from .head import Targets

CELL = PATCH // 2
WINDOW = 23  # patches a side in a training example
WINDOW_PX = WINDOW * PATCH
_LARGEST_TILE, _OVERLAP = 40, 4  # in patches; attention's cost grows with the square of a tile's area
_USUAL_CELLS = 30  # a part of this many cells has weight 1 in each; smaller parts get more
_BACKGROUND, _IGNORED = 0, -1

Backbone = Callable[[np.ndarray], np.ndarray]


def patch_features(backbone: Backbone, image: np.ndarray) -> np.ndarray:
    """(rows, columns, features) for an image of any size. A large one is cut into overlapping tiles."""
    (rows, ys), (columns, xs) = (_spans(-(-side // PATCH)) for side in image.shape[:2])
    padded, grid = Sample(image).padded(PATCH * columns, PATCH * rows).image, None
    for (top, bottom, first_row), (left, right, first_column) in itertools.product(ys, xs):
        tile = backbone(padded[PATCH * top : PATCH * bottom, PATCH * left : PATCH * right])
        grid = np.empty((rows, columns, tile.shape[-1]), tile.dtype) if grid is None else grid
        grid[first_row:bottom, first_column:right] = tile[first_row - top :, first_column - left :]
    assert grid is not None
    return grid


def _spans(patches: int) -> tuple[int, list[tuple[int, int, int]]]:
    """The padded length, and each tile's start, end and first patch in use. Tiles have few sizes, to compile few."""
    count = max(-(-(patches - _OVERLAP) // (_LARGEST_TILE - _OVERLAP)), 1)
    needed = (patches - _OVERLAP) / count + _OVERLAP
    side = next(side for side in (WINDOW, 28, 34, _LARGEST_TILE) if side >= needed)
    starts = np.linspace(0, max(patches - side, 0), count).round().astype(int).tolist()
    seams = [0, *((before + side + start) // 2 for before, start in itertools.pairwise(starts))]
    return max(patches, side), [(start, start + side, seam) for start, seam in zip(starts, seams, strict=True)]


def cell_centres(rows: int, columns: int) -> np.ndarray:
    """(rows, columns, 2): x and y in pixels."""
    return (np.mgrid[:rows, :columns][::-1].transpose(1, 2, 0).astype(np.float32) + 0.5) * CELL


class Example(NamedTuple):
    """One image to train the head on."""

    features: np.ndarray
    owners: np.ndarray  # for each cell: k for the part in row k of the next two, else _BACKGROUND or _IGNORED
    boxes: np.ndarray  # (1 + parts, 4)
    classes: np.ndarray  # (1 + parts, classes)
    weights: np.ndarray  # (1 + parts,) of each of the part's cells
    tilt: np.ndarray
    exact: bool = True

    def as_pseudo_labelled(self) -> "Example":
        """It then teaches only what is a part. Learnt back, errors in boxes and classes would grow every round."""
        return self._replace(classes=0 * self.classes, exact=False)


def example_of(
    features: np.ndarray,
    boxes: np.ndarray,
    classes: np.ndarray,
    ignored: np.ndarray,
    mask: np.ndarray | None = None,
    tilt: np.ndarray | None = None,
) -> Example:
    """A part owns the cells of its mask or, with none, the middle of its box. The rest of such a box is ignored."""
    rows, columns = (2 * side for side in features.shape[:2])
    owners, centres = np.zeros((rows, columns), np.int32), cell_centres(rows, columns)
    for left, top, right, bottom in (np.vstack([ignored, boxes[: len(boxes) * (mask is None)]]) / CELL).clip(0):
        owners[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = _IGNORED
    if mask is None:
        for index in np.argsort(-box_areas(boxes)):
            middle, half = (boxes[index, :2] + boxes[index, 2:]) / 2, box_sides(boxes[index]) / 2
            owners[(((centres - middle) / np.maximum(0.7 * half, 0.75 * CELL)) ** 2).sum(axis=-1) < 1] = index + 1
    else:
        sampled = mask[CELL // 2 :: CELL, CELL // 2 :: CELL]
        np.copyto(owners[: len(sampled), : sampled.shape[1]], sampled, where=sampled > 0)
    cells = np.bincount(owners.clip(0).ravel(), minlength=len(boxes) + 1)[1:]
    tables = (boxes, classes, np.sqrt(_USUAL_CELLS / np.maximum(cells, 1)))
    boxes, classes, weights = (np.insert(table.astype(np.float32), 0, 0, axis=0) for table in tables)
    return Example(
        features, owners, boxes, classes, weights, np.zeros(len(TILTS), "f") if tilt is None else tilt.astype("f")
    )


def batches(sets: Sequence[tuple[Sequence[Example], int]], seed: int) -> Iterator[tuple[np.ndarray, Targets]]:
    """Endless batches of random windows, with the given number from each set of examples."""
    rng = np.random.default_rng(seed)
    while True:
        windows = [
            _window(rng, group[i]) for group, count in sets for i in rng.integers(len(group), size=count).tolist()
        ]
        features, *targets = (np.stack(arrays) for arrays in zip(*windows, strict=True))
        yield features, Targets(*targets)


def _window(rng: np.random.Generator, example: Example) -> tuple[np.ndarray, ...]:
    top, left = (rng.integers(side - WINDOW + 1) for side in example.features.shape[:2])
    owners = example.owners[2 * top : 2 * (top + WINDOW), 2 * left : 2 * (left + WINDOW)]
    centres, rows = cell_centres(*owners.shape) + np.float32([left, top]) * PATCH, owners.clip(0)
    boxes = example.boxes[rows]
    reach = np.concatenate([centres - boxes[..., :2], boxes[..., 2:] - centres], axis=-1).clip(0.5)
    features = example.features[top : top + WINDOW, left : left + WINDOW]
    return (
        features,
        reach,
        example.classes[rows],
        example.tilt[None, None],
        np.full((1, 1), example.exact, "f"),
        example.weights[rows],
        (owners == _BACKGROUND).astype("f"),
    )
