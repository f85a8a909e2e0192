"""Pictures of labelled images, for people to look at."""

from collections.abc import Mapping, Sequence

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

Colour = tuple[int, int, int]


def class_colour(name: str, classes: Sequence[str]) -> Colour:
    return _PALETTE[classes.index(name) % len(_PALETTE)]


def draw_boxes(sample: Sample, classes: Sequence[str], longest: int | None = None, *, named: bool = True) -> np.ndarray:
    """The image with each part's box and class name, shrunk to `longest` pixels if it is larger."""
    if longest:
        sample = sample.zoomed(min(longest / max(sample.size), 1))
    image = sample.image.copy()
    for name, box in zip(sample.names, sample.boxes, strict=True):
        draw_box(image, box, class_colour(name, classes), name if named else "")
    return image


def draw_box(image: np.ndarray, box: np.ndarray, colour: Colour, text: str = "", *, bold: bool = False) -> None:
    """Draws in place, with the text above the box."""
    left, top, right, bottom = box.round().astype(int).tolist()
    cv2.rectangle(image, (left, top), (right - 1, bottom - 1), colour, 1 + bold + max(image.shape) // 1200)
    if text:
        _draw_tag(image, text, left, top, colour)


def draw_outline(
    image: np.ndarray, polygon: Sequence[Sequence[float]], pick: Sequence[float], angle: float | None, colour: Colour
) -> None:
    """Draws in place: the polygon, a dot at the pick point, and through it a stroke along the long axis."""
    width, centre = 1 + max(image.shape) // 1200, np.array(pick)
    cv2.polylines(image, [np.array(polygon, np.int32)], True, colour, width, cv2.LINE_AA)
    if angle is not None:
        reach = np.ptp(polygon, axis=0).max() / 4 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        cv2.polylines(image, [np.array([centre - reach, centre + reach], np.int32)], False, colour, width, cv2.LINE_AA)
    for radius, shade in ((2 * width + 1, (0, 0, 0)), (2 * width, (255, 255, 255))):
        cv2.circle(image, centre.astype(int).tolist(), radius, shade, -1)


def draw_count_line(image: np.ndarray, line: np.ndarray, counts: Mapping[str, int]) -> None:
    """Draws in place, with the counts at the top left."""
    start, end = line.round().astype(int).tolist()
    cv2.line(image, start, end, (255, 0, 255), 2 + max(image.shape) // 1200)
    bottom = 0
    for text in [f"{name}: {count}" for name, count in counts.items() if count]:
        bottom += _tag_height(image)
        _draw_tag(image, text, 0, bottom, (255, 255, 255))


def _tag_height(image: np.ndarray) -> int:
    return max(max(image.shape) // 55, 12)


def _draw_tag(image: np.ndarray, text: str, left: int, bottom: int, colour: Colour) -> None:
    """Black text on a colour, moved into the image if it would stick out."""
    font, height = cv2.FontFace("sans"), _tag_height(image)
    size = round(height * 0.8)
    width = cv2.getTextSize((0, 0), text, (0, 0), font, size)[2] + 4
    left, bottom = max(min(left, image.shape[1] - width), 0), max(bottom, height)
    image[bottom - height : bottom, left : left + width] = colour
    cv2.putText(image, str(text), (left + 2, bottom - height // 4), (0, 0, 0), font, size)


def contact_sheet(images: Sequence[np.ndarray], columns: int) -> np.ndarray:
    height, width = (max(image.shape[axis] for image in images) + 4 for axis in (0, 1))
    sheet = np.full((-(-len(images) // columns) * height, min(columns, len(images)) * width, 3), 255, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * height + 2, index % columns * width + 2
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image
    return sheet
