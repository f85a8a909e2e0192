"""What boxes on the photos tell of the camera: how large it shows the parts, and how steeply it looks down."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...data.rendering.bodies import Body
from ...data.rendering.layout import resting_outlines
from ...data.sample import box_sides
from ..evaluation import Detections

_MIN_BOXES = 3
_BOX_PER_DIAMETER = 0.9  # the long side of a part's box, on average over its poses
_SCALE_MARGIN = 1.3
_LARGEST_PX = 160  # the largest class is shrunk to this, so that it fits in a tile with room to spare
_TOO_SMALL_PX, _ENLARGED_PX, _MAX_ZOOM = 18, 27, 2.0  # for the smallest class; the detector's finest stride is 8
_ASPECT_BINS = np.linspace(-2.5, 2.5, 101)
_BOXES_PER_ESTIMATE = 30
_PLAUSIBLE = 0.06  # how far below the best an angle's mean log-likelihood may lie
_ELEVATION_MARGIN = 10


class Calibration(NamedTuple):
    zoom: float  # the scale at which the photos are worked on
    part_px: tuple[float, float]  # the length of a typical part at that scale
    boxes: int = 0  # how many it was measured from

    @classmethod
    def for_range(cls, part_px: tuple[float, float], diameters: Mapping[str, float], boxes: int = 0) -> "Calibration":
        """For parts whose typical length in the photos is in this range of pixels."""
        low, high = part_px
        smallest, largest = (np.sqrt(low * high) * pick(diameters.values()) for pick in (min, max))
        wanted = min(_ENLARGED_PX / smallest, _MAX_ZOOM) if smallest < _TOO_SMALL_PX else 1
        zoom = round(float(min(_LARGEST_PX / largest, wanted)), 3)
        return cls(zoom, (max(round(zoom * float(low), 1), 4.0), max(round(zoom * float(high), 1), 4.0)), boxes)

    def widened(self, part_px: tuple[float, float], diameters: Mapping[str, float]) -> "Calibration":
        """To this range of pixels in the photos too, unless the parts were measured to be of quite another size."""
        low, high = (length / self.zoom for length in self.part_px)
        if not (self.boxes and part_px[0] <= np.sqrt(low * high) <= part_px[1]):
            return self
        return self.for_range((min(low, part_px[0]), max(high, part_px[1])), diameters)


def calibrate(found: Sequence[Detections], diameters: Mapping[str, float], trusted: bool = True) -> Calibration | None:
    """Each photo's median box gives its scale, and the range over photos, with a margin, is what to render.

    Of boxes that are not `trusted`, the smaller half is passed over: any speck of clutter can pass for a tiny part.
    """
    count = sum(len(photo.boxes) for photo in found)
    if count < _MIN_BOXES:
        return None
    scales = [
        np.median(box_sides(photo.boxes).max(axis=1) / [diameters[name] for name in photo.names]) / _BOX_PER_DIAMETER
        for photo in found
        if len(photo.boxes)
    ]
    low, high = np.percentile(scales, [5 if trusted else 50, 95])
    margin = _SCALE_MARGIN + 1 / max(len(scales), 3)  # a few photos show only some of the range
    return Calibration.for_range((low / margin, high * margin), diameters, count)


def measure_elevation(
    boxes: np.ndarray, names: Sequence[str], parts: Mapping[str, Sequence[Body]], within: tuple[float, float]
) -> tuple[float, float]:
    """The camera's angles above the floor, in degrees, from which resting parts would get boxes of these shapes.

    Boxes come photo by photo, and each run of them votes. Shapes that tell nothing leave `within` as it is.
    """
    if len(boxes) < _BOXES_PER_ESTIMATE:
        return within
    angles = np.linspace(*within, 16)
    densities = {name: _aspect_densities(bodies, angles) for name, bodies in parts.items()}
    bins = _aspect_bins(box_sides(boxes))
    scores = np.array([densities[name][:, index] for name, index in zip(names, bins, strict=True)])
    votes = [run.mean(axis=0) for run in np.array_split(scores, len(scores) // _BOXES_PER_ESTIMATE)]
    lows, highs = np.transpose([angles[vote > vote.max() - _PLAUSIBLE][[0, -1]] for vote in votes])
    low, high = np.percentile(lows, 10) - _ELEVATION_MARGIN, np.percentile(highs, 90) + _ELEVATION_MARGIN
    return float(max(round(low), within[0])), float(min(round(high), within[1]))


def _aspect_bins(sides: np.ndarray) -> np.ndarray:
    return np.digitize(np.log((sides[..., 1] + 1e-3) / (sides[..., 0] + 1e-3)), _ASPECT_BINS)


def _aspect_densities(bodies: Sequence[Body], angles: np.ndarray) -> np.ndarray:
    """For each angle, the log density of a box's height over its width. A floor allows for boxes that are wrong."""
    bins = _aspect_bins(resting_outlines(np.random.default_rng(0), bodies, angles, count=400))
    shares = np.array([np.bincount(row, minlength=len(_ASPECT_BINS) + 1) for row in bins]) / bins.shape[1]
    return np.log(gaussian_filter1d(shares, 2.5) + 0.002)
