"""Flat scraps of the backdrops, laid over a render's parts as the things on a crowded bench would hide them."""

import cv2
import numpy as np

from ..instances import box_sides

_MOST_HIDDEN = 0.6  # the share of an image's parts that get a scrap


def occlude(rng: np.random.Generator, image: np.ndarray, boxes: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Draws on `image`, and returns which pixels it has covered. `texture` is another image of the same size."""
    covered = np.zeros(image.shape[:2], bool)
    for box in boxes[rng.random(len(boxes)) < rng.uniform(0, _MOST_HIDDEN)]:
        reach, angle = box_sides(box).min() / 2, rng.uniform(0, 2 * np.pi)
        heading = np.array([np.cos(angle), np.sin(angle)])
        centre = (box[:2] + box[2:]) / 2 + heading * box_sides(box) * rng.uniform(0.15, 0.55)
        points = rng.normal(0, 1, (rng.integers(4, 12), 2)) * reach * rng.uniform([0.3, 0.1], [0.9, 0.6])
        outline = cv2.convexHull((centre + points @ [heading, heading[::-1] * [-1, 1]]).astype(np.int32))
        scrap = cv2.fillConvexPoly(np.zeros(covered.shape, np.uint8), outline, 1) > 0
        image[scrap] = texture[scrap] * rng.uniform(0.3, 1.5) * rng.lognormal(0, 0.3, 3)
        covered |= scrap
    return covered
