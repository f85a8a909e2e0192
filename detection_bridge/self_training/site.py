"""What the photos show of a site, and so what to render for it: the camera and the parts' arrangement."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...data.dataset import Dataset
from ...data.frames import Frame
from ...data.instances import box_overlaps, box_sides
from ...data.processes import read_ahead
from ...data.rendering.arrangement import UNKNOWN, Arrangement
from ...data.sample import Sample
from .camera import TILTS, BoxModel, CameraFit, Placed
from .proposals import Proposals
from .pseudo_labels import PseudoLabels

_FEWEST_BOXES, _MOST_BOXES = 3, 400
_MOST_COLOURS = 64
_LIKELY_TILT = 0.4  # of the likeliest one's probability
_SMALLEST_PX, _LARGEST_SHARE = 18, 0.7  # of the smallest class; of a tile, for the largest
_FRAME_PIXELS = 640 * 480  # frames are not enlarged past this for parts that can be seen as they are
_LARGEST_ZOOM = 2.0
_PROBES, _PROBE_SIDE, _PROBE_ZOOMS = 6, 560, 2.0 ** np.arange(-5, 2)


class Site(NamedTuple):
    camera: CameraFit
    arrangement: Arrangement = UNKNOWN

    def part_px(self, zoom: float, least_spread: float = 0.0) -> tuple[float, float]:
        """The range to render at this zoom. It is the wider, the fewer boxes it was measured on."""
        unsure = 0.5 / self.camera.boxes if self.camera.boxes else 0
        reach = 2 * max(self.camera.whole_spread, least_spread) + unsure
        low, high = (max(round(zoom * self.camera.scale * float(np.exp(sign * reach)), 1), 4.0) for sign in (-1, 1))
        return low, high


def measure_site(
    model: BoxModel, frames: Sequence[Frame], labels: Sequence[PseudoLabels], start: CameraFit, *, scale_known: bool
) -> Site:
    """With too few whole boxes, `start` stands."""
    if not frames:
        return Site(start)
    each = [Placed.of(photo.parts.boxes, frame.size) for frame, photo in zip(frames, labels, strict=True)]
    placed, look = Placed(*map(np.concatenate, zip(*each, strict=True))), np.vstack([p.parts.classes for p in labels])
    whole = np.flatnonzero(~placed.cut)
    if len(whole) < _FEWEST_BOXES:
        return Site(start)
    whole = whole[:: -(-len(whole) // _MOST_BOXES)]
    camera = model.fit(Placed(*(values[whole] for values in placed)), look[whole], start, scale_known=scale_known)
    touching = np.concatenate([(box_overlaps(p.boxes, p.boxes) > 0).sum(axis=1) > 1 for p in each]).mean()
    heaped = round(float(np.clip(4 * touching, 0.1, 0.9)), 1)
    across, down = (round(0.75 * share, 2) for share in camera.aligned)  # a habit of the photos may not be a rule
    return Site(camera, Arrangement(heaped, (across, down), _colours(frames, labels)))


def likely_elevation(tilts: np.ndarray, within: tuple[float, float]) -> tuple[float, float]:
    """The range of angles that holds the likely ones of `TILTS`."""
    likely, step = TILTS[tilts >= _LIKELY_TILT * tilts.max()], TILTS[1] - TILTS[0]
    low, high = np.clip([likely[0] - 0.49 * step, likely[-1] + 0.49 * step], *within).round().tolist()
    return low, high


def named(model: BoxModel, camera: CameraFit, frames: Sequence[Frame], found: Sequence[Proposals]) -> list[Proposals]:
    """The proposals, with each one's size counted in its class."""
    name = model.namer(camera)
    return [p._replace(classes=name(Placed.of(p.boxes, f.size), p.classes)) for f, p in zip(frames, found, strict=True)]


def working_zoom(scale: float, diameters: Mapping[str, float], photos: Dataset, wanted_px: float, tile: int) -> float:
    """The zoom at which the detector sees the photos. It brings a typical part near `wanted_px`."""
    pixels = np.median([np.prod(frame.size) for frame in photos.frames])
    smallest, largest = (scale * pick(diameters.values()) for pick in (min, max))
    zoom = min(wanted_px / scale, max(np.sqrt(_FRAME_PIXELS / pixels), 1))
    zoom = min(max(zoom, _SMALLEST_PX / smallest), _LARGEST_SHARE * tile / largest, _LARGEST_ZOOM)
    return round(float(zoom), 3)


def find_zoom(propose: Callable[[Sample], Proposals], photos: Dataset, part_px: float) -> float:
    """Looks at the middle of a few photos at many zooms, and gives the one that makes the clearest parts `part_px`."""
    boxes, weights = [], []
    for frame in photos.spread(_PROBES):
        photo = Sample(frame.load().image)
        for zoom in (zoom for zoom in _PROBE_ZOOMS if zoom >= 1 or max(photo.size) * zoom >= _PROBE_SIDE / 4):
            side = round(_PROBE_SIDE / zoom)
            left, top = (max(length - side, 0) // 2 for length in photo.size)
            found = propose(photo.crop(left, top, side, side).zoomed(zoom))
            boxes.append(found.boxes[:3] / zoom)
            weights.append(found.objectness[:3] ** 8)
    if not len(lengths := box_sides(np.concatenate(boxes)).max(axis=1)):
        return 1.0
    length = np.quantile(lengths, 0.5, weights=np.concatenate(weights), method="inverted_cdf")
    return round(float(min(part_px / max(length, 1), 1.5 * _LARGEST_ZOOM)), 2)


def _colours(frames: Sequence[Frame], labels: Sequence[PseudoLabels]) -> tuple[tuple[int, ...], ...]:
    """The median colour of the middle of some parts' boxes, one from each photo."""
    shown = [
        (frame, photo.parts.boxes[0]) for frame, photo in zip(frames, labels, strict=True) if len(photo.parts.boxes)
    ]

    def colour(job: tuple[Frame, np.ndarray]) -> tuple[int, ...]:
        frame, box = job
        left, top, right, bottom = (0.8 * box + 0.2 * box[[2, 3, 0, 1]]).astype(int)
        return tuple(np.median(frame.load().image[top : bottom + 1, left : right + 1], (0, 1)).astype(int).tolist())

    return tuple(read_ahead(colour, shown[:: len(shown) // _MOST_COLOURS + 1]))
