"""The regions of a paired translator's input: from the renderer's masks, or else by clustering colours."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..dataset import Dataset
from ..formats.images import LUMA
from ..frames import Frame
from ..names import name_key
from ..sample import Sample

Palette = Sequence[Sequence[float]]
_SURVEYED, _SURVEY_SIDE = 24, 96
_LAYOUT_CELLS = 6


class Regions(NamedTuple):
    """How a translator finds regions. It is stored with the translator."""

    classes: Sequence[str] = ()  # if it uses masks
    palette: Palette = ()  # otherwise, the source's colours, the commonest first
    real_palette: Palette = ()  # if it takes label maps: the photos' colour for each of those

    @property
    def kinds(self) -> int:
        return len(self.palette) or len(self.classes) + 1

    def of_source(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The translator's input, and (height, width, 2): each pixel's instance and kind, both 0 on the background."""
        if self.palette:
            return self._by_colour(sample.image, self.palette)
        mask = sample.mask if sample.mask is not None else np.zeros(sample.image.shape[:2], np.uint16)
        numbers = {name_key(name): number for number, name in enumerate(self.classes, start=1)}
        kinds = np.array([0, *(numbers[name_key(name)] for name in sample.names)], np.uint16)
        return sample.image, np.dstack([mask, kinds[mask]])

    def of_pair(self, source: Frame, photo: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The same for training. A label map is made from the photo itself."""
        return self._by_colour(photo.image, self.real_palette) if self.real_palette else self.of_source(source.load())

    def _by_colour(self, image: np.ndarray, palette: Palette) -> tuple[np.ndarray, np.ndarray]:
        kinds = _nearest(image, palette)
        if self.real_palette:
            hsv = [(180 * kind / len(palette), 200, 255 - 100 * (kind % 2)) for kind in range(len(palette))]
            image = cv2.cvtColor(np.array([hsv], np.uint8), cv2.COLOR_HSV2RGB)[0][kinds]
        return image, np.dstack([kinds, kinds])


def choose_regions(source: Dataset, real: Dataset, colours: int, label_maps: bool) -> Regions:
    if label_maps:
        old, new = _palette(source, colours), _palette(real, colours)
        costs = cdist(_layout(source, old), _layout(real, new), "cityblock")
        # Colours change with the material, but a region keeps its place and extent, and often its lightness.
        ours, theirs = linear_sum_assignment(costs + 0.02 * abs((old @ LUMA)[:, None] - new @ LUMA) / 255)
        return Regions(palette=old[ours].tolist(), real_palette=new[theirs].tolist())
    if all(frame.mask_path for frame in source.frames):
        return Regions(classes=list(source.classes))
    return Regions(palette=_palette(source, colours).tolist())


def _nearest(image: np.ndarray, palette: Palette | np.ndarray) -> np.ndarray:
    pixels = cv2.medianBlur(np.ascontiguousarray(image), 3).reshape(-1, 3).astype(np.float32)
    return vq(pixels, np.array(palette, np.float32), check_finite=False)[0].astype(np.uint8).reshape(image.shape[:2])


def _thumbnails(dataset: Dataset) -> list[np.ndarray]:
    size, frames = (_SURVEY_SIDE, _SURVEY_SIDE), dataset.spread(_SURVEYED)
    return [cv2.resize(frame.load().image, size, interpolation=cv2.INTER_NEAREST) for frame in frames]


def _palette(dataset: Dataset, colours: int) -> np.ndarray:
    """k-means over the distinct colours, so that a large floor does not take the centres that small parts need."""
    pixels = np.concatenate(_thumbnails(dataset))
    cells, counts = np.unique(pixels.reshape(-1, 3) // 8 * 8 + 4, axis=0, return_counts=True)
    weighted = np.repeat(cells, np.sqrt(counts).astype(int), axis=0).astype(float)
    centres = kmeans(weighted, min(colours, len(cells)), seed=0)[0].round(1)
    return centres[np.argsort(-np.bincount(_nearest(pixels, centres).ravel(), minlength=len(centres)), kind="stable")]


def _layout(dataset: Dataset, palette: np.ndarray) -> np.ndarray:
    """For each colour, the share of the whole frame that it covers in each cell of a coarse grid."""
    kinds = np.array([_nearest(image, palette) for image in _thumbnails(dataset)])
    cells = kinds.reshape(len(kinds), _LAYOUT_CELLS, _SURVEY_SIDE // _LAYOUT_CELLS, _LAYOUT_CELLS, -1)
    return np.array([(cells == kind).mean((0, 2, 4)).ravel() for kind in range(len(palette))]) / _LAYOUT_CELLS**2
