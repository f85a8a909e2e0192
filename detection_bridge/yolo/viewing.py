"""How a frame is shown to a detector: as 8-bit RGB, at the scale that the detector was trained for."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...data.errors import InputError
from ...data.folders import PathLike
from ...data.formats.images import decode, to_uint8, white_level

STRIDE = 32
NMS_IOU = 0.6
MAX_DETECTIONS = 1000
SHAPE_TOLERANCE = 0.01  # of the aspect ratio; a camera rounds the sides of its smaller modes

ImageLike = np.ndarray | Image.Image | PathLike


class Scale(NamedTuple):
    """What a detector knows of its camera."""

    zoom: float | None  # from the training frames to the network; somebody else's detector has none
    frame_size: tuple[int, int] | None  # of every training frame, long side first, if they had one size
    frame_side: int  # their median long side; without a zoom, the network's `imgsz`

    def zoom_for(self, size: tuple[int, int]) -> float:
        if self.zoom is None:  # as Ultralytics would run it
            return self.frame_side / max(size)
        if self.frame_size and same_shape(size, self.frame_size):
            return self.zoom * (max(self.frame_size) / max(size))
        return self.zoom

    def doubt(self, size: tuple[int, int]) -> str | None:
        """What to tell the user if the scale of such a frame cannot be known."""
        if self.zoom is None or (
            same_shape(size, self.frame_size) if self.frame_size else max(size) == self.frame_side
        ):
            return None
        trained = "{}×{}".format(*self.frame_size) if self.frame_size else f"typically {self.frame_side} px long"
        return (
            f"A frame is {size[0]}×{size[1]}, and the detector's training frames were {trained}, so its scale is "
            "unknown. Parts are taken to be as many pixels long as in training. If they are N times as long, most "
            f"will be missed: the scale in use is --zoom={self.zoom:g}, so give that divided by N."
        )


def same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether two frames have one aspect ratio, in either orientation."""
    return abs(max(size) / min(size) * min(other) / max(other) - 1) <= SHAPE_TOLERANCE


def whole_strides(side: float) -> int:
    return -(-round(side) // STRIDE) * STRIDE


def as_rgb(image: ImageLike, white: int) -> np.ndarray:
    """(height, width, 3) uint8. `white` is that of the camera's 16-bit frames, or 0 if it is unknown."""
    if isinstance(image, str | os.PathLike):
        try:
            image = decode(Path(image))
        except (OSError, ValueError) as error:
            raise InputError(f"{image} cannot be read as an image ({error}). Give a JPEG, PNG or TIFF.") from error
    elif isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("RGB")
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or np.atleast_3d(pixels).shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"The image's shape is {pixels.shape}. Give (height, width, 3) in RGB, or (height, width).")
    pixels = np.atleast_3d(pixels)[..., :3]
    pixels = np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
    return pixels if pixels.dtype == np.uint8 else _in_8_bits(pixels, white)


def _in_8_bits(pixels: np.ndarray, white: int) -> np.ndarray:
    if pixels.dtype.kind not in "uif":
        raise InputError(f"The image's type is {pixels.dtype}. Give uint8, uint16, or floats from 0 to 1.")
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind == "f" and low >= 0 and high <= 1:
        return (pixels.astype(np.float32) * 255).round().astype(np.uint8)
    if not (low >= 0 and high < 2**16 and (pixels.dtype.kind != "f" or (pixels == pixels.round()).all())):
        raise InputError(
            f"The image's values run from {low:g} to {high:g}, so its white is unknown. "
            "Give uint8, uint16, or floats from 0 to 1."
        )
    pixels = pixels.astype(np.uint16)
    return to_uint8(pixels, max(white, white_level(pixels)))
