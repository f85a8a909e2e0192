"""Floors for the renders: the user's photos with the parts taken out, and made-up ones. All are RGB uint8."""

import string

import cv2
import numpy as np

from ..dataset import Dataset
from ..frames import Frame
from ..sample import Sample

MAX_PHOTOS = 80
_MAX_SIDE = 1536
_WINDOW_SHARE = 0.25  # of the photo's long side, at least
_REACH = 24  # of the median, on a shrunken copy
_FROM_PHOTOS = 0.85


def clear_photos(photos: Dataset, part_px: float) -> list[np.ndarray]:
    """Some of the photos, with nothing left of parts whose typical length is up to `part_px`."""
    return [_cleared(frame, part_px) for frame in photos.spread(MAX_PHOTOS)]


def _cleared(frame: Frame, part_px: float) -> np.ndarray:
    sample = frame.load()
    if frame.labelled:
        left, top = (max(side - _MAX_SIDE, 0) // 2 for side in sample.size)
        return sample.erased(sample.boxes).crop(left, top, _MAX_SIDE, _MAX_SIDE).image.copy()
    # With no boxes, anything might be a part. A median wipes out whatever fills under half of its window, and keeps
    # the colours of larger things and the straight edges between them. A border of the usual colour keeps it so.
    # The window grows with the photo, whose parts may be far larger than `part_px` supposes.
    reach = max(0.8 * part_px, _WINDOW_SHARE * max(sample.size) / 2)
    small = sample.zoomed(min(_REACH / reach, 1)).image
    usual = np.median(small, axis=(0, 1)).tolist()
    small = cv2.copyMakeBorder(small, _REACH, _REACH, _REACH, _REACH, cv2.BORDER_CONSTANT, value=usual)
    small = cv2.medianBlur(small, 2 * _REACH + 1)[_REACH:-_REACH, _REACH:-_REACH]
    return Sample(small).zoomed(min(max(sample.size), _MAX_SIDE) / max(small.shape[:2])).image


def random_backdrop(rng: np.random.Generator, size: tuple[int, int], photos: list[np.ndarray]) -> np.ndarray:
    if photos and rng.random() < _FROM_PHOTOS:
        floor = _window(rng, photos[rng.integers(len(photos))], size)
    else:
        floor = np.full((size[1], size[0], 3), _colour(rng, []), np.uint8)
    for _ in range(rng.choice([0, 0, 1, 3])):
        _draw_sheet(rng, floor, _colour(rng, photos))
    for _ in range(rng.choice([0, 0, 1, 2, 3])):
        _draw_clutter(rng, floor, photos)
    return _weathered(rng, floor)


def _window(rng: np.random.Generator, photo: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    zoom = max(np.exp(rng.normal(0, 0.15)), size[0] / photo.shape[1], size[1] / photo.shape[0])
    width, height = (max(int(side / zoom), 1) for side in size)
    # Drawn beyond the rim and pulled back, or the photo's edges, where the clutter is, would hardly ever be seen.
    left, top = (
        int(np.clip(rng.uniform(-0.2, 1.2), 0, 1) * room) for room in (photo.shape[1] - width, photo.shape[0] - height)
    )
    return cv2.resize(photo[top : top + height, left : left + width], size)


def _colour(rng: np.random.Generator, photos: list[np.ndarray]) -> list[int]:
    if photos and rng.random() < 0.7:
        photo = photos[rng.integers(len(photos))]
        return photo[rng.integers(photo.shape[0]), rng.integers(photo.shape[1])].tolist()
    hsv = np.array([[[rng.uniform(0, 180), 255 * rng.random() ** 1.5, rng.uniform(15, 250)]]], np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0].tolist()


def _draw_sheet(rng: np.random.Generator, floor: np.ndarray, colour: list[int]) -> None:
    """A large rectangle or just its rim: a mat, a tray, a seam."""
    size = np.array(floor.shape[1::-1])
    rectangle = (
        (rng.uniform(-0.3, 1.3, 2) * size).tolist(),
        (rng.uniform(0.6, 1.5, 2) * size).tolist(),
        rng.uniform(0, 90),
    )
    corners = cv2.boxPoints(rectangle).astype(np.int32)
    if rng.random() < 0.65:
        cv2.fillConvexPoly(floor, corners, colour, cv2.LINE_AA)
    else:
        cv2.polylines(floor, [corners], True, colour, int(rng.integers(1, 5)), cv2.LINE_AA)


def _draw_clutter(rng: np.random.Generator, floor: np.ndarray, photos: list[np.ndarray]) -> None:
    """A patch of overlapping shapes and print, so that the detector learns that not all detail is a part."""
    size = np.array(floor.shape[1::-1])
    centre, reach = rng.beta(0.5, 0.5, 2) * size, rng.uniform(15, 90)
    palette = [_colour(rng, photos if rng.random() < 0.3 else []) for _ in range(5)] + [[20] * 3, [225] * 3]
    for radius in np.sort(reach * rng.uniform(0.2, 1, rng.integers(8, 45)) ** 2.5)[::-1]:
        spot, colour, kind = centre + rng.normal(0, reach / 1.5, 2), palette[rng.integers(7)], rng.random()
        if kind < 0.2:
            text = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(2, 7)))
            cv2.putText(
                floor,
                text,
                spot.astype(int).tolist(),
                int(rng.integers(4)),
                rng.uniform(0.3, 0.9),
                colour,
                1,
                cv2.LINE_AA,
            )
        elif kind < 0.4:
            ellipse = spot.tolist(), (2 * radius * rng.uniform(0.3, 1, 2)).tolist(), rng.uniform(0, 180)
            cv2.ellipse(floor, ellipse, colour, -1, cv2.LINE_AA)
        else:
            cv2.fillPoly(
                floor, [(spot + rng.normal(0, radius, (rng.integers(3, 6), 2))).astype(np.int32)], colour, cv2.LINE_AA
            )


def _weathered(rng: np.random.Generator, floor: np.ndarray) -> np.ndarray:
    """Uneven light, and sometimes a grain."""
    height, width = floor.shape[:2]
    gain = np.ones((height, width), np.float32)
    grain = rng.uniform(0.02, 0.12) if rng.random() < 0.25 else 0.005
    for cell, strength in ((128, rng.uniform(0, 0.07)), (rng.uniform(1.5, 6), grain), (rng.uniform(6, 20), grain / 2)):
        noise = rng.standard_normal((int(height / cell) + 1, int(width / cell) + 1), np.float32)
        gain += strength * cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    return cv2.multiply(floor, cv2.merge([gain] * 3), dtype=cv2.CV_8U)
