"""Pictures of labelled images, for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np

from .sample import Sample

_PALETTE = (
    (255, 59, 48),
    (255, 214, 10),
    (191, 90, 242),
    (48, 209, 88),
    (10, 132, 255),
    (255, 149, 0),
    (100, 230, 255),
)


def class_colour(name: str, classes: Sequence[str]) -> tuple[int, int, int]:
    return _PALETTE[classes.index(name) % len(_PALETTE)]


def draw_boxes(sample: Sample, classes: Sequence[str], longest: int | None = None) -> np.ndarray:
    """The image with a box round each part in its class's colour, shrunk to `longest` pixels if it is larger."""
    if longest:
        sample = sample.zoomed(min(longest / max(sample.size), 1))
    image = sample.image.copy()
    for name, box in zip(sample.names, sample.boxes.round().astype(int).tolist(), strict=True):
        cv2.rectangle(
            image, box[:2], (box[2] - 1, box[3] - 1), class_colour(name, classes), 1 + max(sample.size) // 900
        )
    return image


def contact_sheet(images: Sequence[np.ndarray], columns: int) -> np.ndarray:
    height, width = np.max([image.shape[:2] for image in images], axis=0) + 4
    sheet = np.full((-(-len(images) // columns) * height, min(columns, len(images)) * width, 3), 255, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * height + 2, index % columns * width + 2
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image
    return sheet
