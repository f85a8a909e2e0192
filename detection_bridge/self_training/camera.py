"""What boxes on the photos tell of the camera, and what the camera then tells of each box's class.

The CAD files give the box that a resting part would have, up to the camera's scale. The scale, its spread and how
the parts are turned are fitted to the photos' boxes by maximum likelihood, with each box's class left uncertain.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from ...data.instances import box_sides
from ...data.rendering.bodies import Body
from ...data.rendering.layout import resting_outlines
from .shapes import sharing_of_looks

# The grids of the search. Lengths and scales are natural logarithms.
_STEP, _ASPECT_STEP = 0.015, 0.08
_LENGTHS = np.arange(-3.5, 2.5, _STEP)  # of the mean of a box's sides, where a typical part's diameter is 1
_ASPECTS = np.arange(-2.4, 2.41, _ASPECT_STEP)  # height over width
_SCALES = np.arange(np.log(4), np.log(4000), _STEP)
_SPREADS = (0.03, 0.045, 0.07, 0.1, 0.15, 0.22, 0.33, 0.5)
_ALIGNED = ((0.0, 0.0), (0.3, 0.3), (0.75, 0.15), (0.15, 0.75))
_TRENDS = np.linspace(-0.5, 0.5, 21).round(2).tolist()
_LOOK_WEIGHTS = (0.0, 0.25, 0.5, 1.0)
TILTS = np.linspace(15, 90, 6)  # degrees above the floor
_POSES = 400
_OUTLIER = 0.02  # the density of boxes that fit no part
_OCCLUDED = 0.15  # the density of boxes that are shorter than their part, as something hides the rest
_BOX_ERROR = 0.06  # of the logarithm of a box's length
_UNSEEN = 1.6  # the parts that are found with confidence are those of usual size, so they understate the spread
_EDGE_PX = 2
_PLACE_SPREADS = (0.46, 0.35, 0.22)  # of `Placed.places`, over a frame of 4 by 3
_OFFSET = 0.04  # how far a class's boxes may be off its CAD file, from tolerances, glare and the boxes' own bias
_RESTARTS = (0.0, -0.05, 0.05)  # of the scale, as classes of like size give the likelihood several peaks
_PARAMETER_COST = 2.0  # in log-likelihood: twice Akaike's, so that each further parameter must earn its place


class Placed(NamedTuple):
    """Boxes, with where in their frames they lie."""

    boxes: np.ndarray
    places: np.ndarray  # (n, 3) x and y from the centre, with a corner at distance 1, and that distance squared less ⅓
    cut: np.ndarray  # whether it touches the frame's edge

    @classmethod
    def of(cls, boxes: np.ndarray, size: tuple[int, int]) -> "Placed":
        offsets = (boxes[:, :2] + boxes[:, 2:] - size) / np.hypot(*size)
        places = np.column_stack([offsets, np.square(offsets).sum(axis=1) - 1 / 3])
        return cls(boxes, places, np.hstack([boxes[:, :2], size - boxes[:, 2:]]).min(axis=1) < _EDGE_PX)


class CameraFit(NamedTuple):
    scale: float  # the diameter of a typical part, in the photos' pixels
    spread: float  # the standard deviation of its logarithm
    elevation: tuple[float, float]  # degrees above the floor
    trend: tuple[float, ...] = (0.0, 0.0, 0.0)  # of that logarithm with each of `Placed.places`: tilt and perspective
    aligned: tuple[float, float] = (0.0, 0.0)  # the shares of parts that lie across the frame, and down it
    look_weight: float = 1.0  # the power of the look's probabilities that predicts the boxes best
    boxes: int = 0  # how many the scale was fitted to
    offsets: tuple[float, ...] = ()  # for each class, the logarithm of its boxes' length over its CAD file's

    @classmethod
    def assumed(cls, part_px: tuple[float, float], elevation: tuple[float, float]) -> "CameraFit":
        return cls(float(np.sqrt(np.prod(part_px))), float(np.log(part_px[1] / part_px[0]) / 4), elevation)

    @property
    def true_spread(self) -> float:
        """Of the scale at one place in the frame, without what the boxes' own error adds."""
        seen = np.sqrt(max(self.spread**2 - _BOX_ERROR**2, self.spread**2 / 4))
        return float(_UNSEEN * seen) if self.boxes else self.spread

    @property
    def whole_spread(self) -> float:
        """The same over all the frame."""
        return float(np.linalg.norm([self.true_spread, *np.multiply(self.trend, _PLACE_SPREADS)]))


class BoxModel:
    """The density of each class's box over its aspect and length, at a scale of 1."""

    def __init__(self, parts: Mapping[str, Sequence[Body]]) -> None:
        # (turns, classes, tilts, aspects, lengths)
        self._densities = np.stack([_densities(bodies) for bodies in parts.values()], axis=1)
        self._sharing = sharing_of_looks(parts)

    def fit(self, placed: Placed, look: np.ndarray, start: CameraFit, *, scale_known: bool = False) -> CameraFit:
        """`look` has each box's class probabilities. The tilt is that of `start`, and if known so is the scale."""
        aspects, lengths = _shapes(placed.boxes)
        scales = np.log([start.scale]) if scale_known else _SCALES[abs(_SCALES - np.median(lengths)) < 1.8]
        densities, look = self._at_tilt(start.elevation)[:, :, aspects], look @ self._sharing

        @functools.cache
        def log_densities(weight: float, aligned: tuple[float, float], spread: float) -> np.ndarray:
            mixed = np.einsum("nc,p,pcnl->nl", _tempered(look, weight), _turns(aligned), densities, optimize=True)
            return np.log(gaussian_filter1d(mixed, max(spread, _SPREADS[0]) / _STEP) + _OUTLIER)

        def at_best_scale(fit: CameraFit) -> tuple[float, CameraFit]:
            bins = _bins((lengths - placed.places @ fit.trend)[:, None] - scales, _LENGTHS)
            fitness = np.take_along_axis(log_densities(fit.look_weight, fit.aligned, fit.spread), bins, 1).sum(axis=0)
            cost = _PARAMETER_COST * (np.count_nonzero(fit.trend) + any(fit.aligned) + (fit.look_weight < 1))
            return fitness.max() - cost, fit._replace(scale=round(float(np.exp(scales[fitness.argmax()])), 1))

        # Each group of parameters is searched in turn, with the others held.
        fit, spreads = (start, (start.spread,)) if scale_known else (start._replace(boxes=len(lengths)), _SPREADS)
        for _ in range(3):
            choices = itertools.product(_LOOK_WEIGHTS, _ALIGNED, spreads)
            fit = max(at_best_scale(fit._replace(look_weight=w, aligned=a, spread=s)) for w, a, s in choices)[1]
            for axis in (2, 0, 1):
                trends = [(*fit.trend[:axis], value, *fit.trend[axis + 1 :]) for value in _TRENDS]
                fit = max(at_best_scale(fit._replace(trend=t, spread=s)) for t in trends for s in spreads)[1]
        weights = _tempered(look, fit.look_weight)[..., None]
        each = np.tensordot(_turns(fit.aligned), densities, 1).swapaxes(0, 1) * weights
        nearby = [spread for spread in spreads if fit.spread / 3 < spread <= fit.spread]
        fits = (_refined(fit._replace(spread=spread), each, lengths, placed.places, scale_known) for spread in nearby)
        return max(fits)[1]

    def namer(self, camera: CameraFit) -> Callable[[Placed, np.ndarray], np.ndarray]:
        """A function from boxes and their class probabilities by look to those by look and size.

        A box that the frame's edge cuts has lost its aspect, and maybe some of its length.
        """
        density = np.tensordot(_turns(camera.aligned), self._at_tilt(camera.elevation), 1)
        density = gaussian_filter1d(density, max(camera.spread, _SPREADS[0]) / _STEP)
        of_length = density.sum(axis=1) * _ASPECT_STEP
        longer = of_length[:, ::-1].cumsum(axis=1)[:, ::-1] * _STEP  # the share of a class's boxes that are
        rows, offsets = np.arange(len(density))[:, None], np.array(camera.offsets or [0])[:, None]

        def name(placed: Placed, look: np.ndarray) -> np.ndarray:
            aspects, lengths = _shapes(placed.boxes)
            lengths = np.where(placed.cut, np.log(box_sides(placed.boxes).max(axis=1).clip(1)), lengths)
            bins = _bins(lengths - placed.places @ camera.trend - np.log(camera.scale) - offsets, _LENGTHS)
            whole = density[rows, aspects, bins] + _OCCLUDED * longer[rows, bins]
            by_size = np.where(placed.cut, (of_length + longer)[rows, bins], whole).T + _OUTLIER
            joint = by_size * _tempered(look @ self._sharing, camera.look_weight)
            return joint / joint.sum(axis=1, keepdims=True)

        return name

    def _at_tilt(self, elevation: tuple[float, float]) -> np.ndarray:
        nearest = _bins(np.array(elevation), TILTS)
        return self._densities[:, :, nearest[0] : nearest[1] + 1].mean(axis=2)


def _refined(
    fit: CameraFit, densities: np.ndarray, lengths: np.ndarray, places: np.ndarray, scale_known: bool
) -> tuple[float, CameraFit]:
    """Takes the scale and the trend off their grids, and gives each class an offset. Returns the log-evidence too.

    `densities` has those of the length for each box and class, each times the class's probability by look.
    """
    densities, classes = gaussian_filter1d(densities, max(fit.spread, _SPREADS[0]) / _STEP), densities.shape[1]
    terms = np.column_stack([np.full(len(lengths), not scale_known), places * np.not_equal(fit.trend, 0)])
    unexplained = lengths - np.log(fit.scale) - places @ fit.trend

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        changes, offsets = values[:-classes], values[-classes:]
        at = (((unexplained - terms @ changes)[:, None] - offsets - _LENGTHS[0]) / _STEP).clip(0, len(_LENGTHS) - 2)
        low, high = (np.take_along_axis(densities, at.astype(int)[..., None] + k, 2)[..., 0] for k in (0, 1))
        total = (low + (high - low) * (at % 1)).sum(axis=1) + _OUTLIER
        slopes = (high - low) / (_STEP * total[:, None])
        gradient = np.append(slopes.sum(axis=1) @ terms, slopes.sum(axis=0) + offsets / _OFFSET**2)
        return np.square(offsets / _OFFSET).sum() / 2 - np.log(total).sum(), gradient

    starts = np.outer(_RESTARTS[: 1 if scale_known else None], np.eye(terms.shape[1] + classes)[0])
    best = min((minimize(cost, start, jac=True, method="L-BFGS-B") for start in starts), key=lambda found: found.fun)
    # Occam's factor: with few boxes a class, the offsets alone would pass a moving camera for a fixed one.
    occam = classes / 2 * np.log1p(len(lengths) / classes * (_OFFSET / max(fit.spread, _SPREADS[0])) ** 2)
    return -best.fun - occam, fit._replace(
        scale=round(float(fit.scale * np.exp(best.x[0])), 1),
        trend=tuple((fit.trend + best.x[1:-classes]).round(2).tolist()),
        offsets=tuple(best.x[-classes:].round(3).tolist()),
    )


def _turns(aligned: tuple[float, float]) -> np.ndarray:
    return np.array([1 - sum(aligned), *aligned], np.float32)


def _tempered(look: np.ndarray, weight: float) -> np.ndarray:
    powers = (look.astype(np.float32) + 1e-3) ** weight
    return powers / powers.sum(axis=1, keepdims=True)


def _shapes(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bin of each box's aspect, and its length."""
    sides = box_sides(boxes).clip(1e-3)
    return _bins(np.log(sides[..., 1] / sides[..., 0]), _ASPECTS), np.log(sides.mean(axis=-1))


def _bins(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return ((values - grid[0]) / (grid[1] - grid[0])).round().astype(int).clip(0, len(grid) - 1)


def _densities(bodies: Sequence[Body]) -> np.ndarray:
    sides = resting_outlines(bodies, TILTS, _POSES)
    aspects, lengths = _shapes(np.concatenate([0 * sides, sides], axis=-1))
    counts = np.zeros((*sides.shape[:2], len(_ASPECTS), len(_LENGTHS)), np.float32)
    np.add.at(counts, (*np.indices(sides.shape[:3])[:2], aspects, _bins(lengths, _LENGTHS)), 1)
    return gaussian_filter1d(counts, 1.3, axis=2) / np.float32(_POSES * _STEP * _ASPECT_STEP)
