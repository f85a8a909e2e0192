"""Image and video files to upright RGB uint8 arrays, and back."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from ..errors import InputError, naming_a_full_disk

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".jfif", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset({".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"})
MAX_PIXELS = 120_000_000
VIDEO_FRAMES = 200
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Image.MAX_IMAGE_PIXELS = None  # `decode` applies our own limit, with a remedy


def open_image(path: Path) -> ImageFile.ImageFile:
    try:
        return Image.open(path)
    except ImportError as error:  # once Ultralytics is imported, Pillow looks for its plugin on any unknown file
        raise UnidentifiedImageError(f"cannot identify image file {str(path)!r}") from error


def decode(path: Path, video_frame: int | None = None) -> np.ndarray:
    """Upright RGB at the file's own depth, uint8 or uint16. What is transparent becomes white."""
    if video_frame is not None:
        for frame in video_frames(path, video_frame):
            return frame
        raise OSError(f"frame {video_frame} is missing")
    with open_image(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(f"it has {image.width}×{image.height} pixels, over the limit of {MAX_PIXELS:,}. Shrink it")
        if image.mode == "F":
            raise InputError("it holds floating-point pixels, whose white is unknown. Save it with 8 or 16 bits")
        if image.mode.startswith("I") or ";16" in str(image.tile):  # Pillow would drop the low byte of colours
            deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            if deep is None or deep.dtype not in (np.uint8, np.uint16):
                raise OSError("not whole, or not 16 bits deep")
            return cv2.cvtColor(deep, cv2.COLOR_BGR2RGB)
        ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data:
            return np.array(
                Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
            )
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def page_count(path: Path) -> int:
    """Of a TIFF or an animation. The further pictures in a camera's JPEG are previews."""
    with open_image(path) as image:
        return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def white_level(pixels: np.ndarray) -> int:
    """The least white that a 16-bit frame's camera can have, at 8, 10, 12, 14 or 16 bits. Stuck pixels do not count."""
    peak = np.quantile(pixels[::2, ::2], 0.9995)
    return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits)


def to_uint8(pixels: np.ndarray, white: int) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255 / white)


def video_frame_numbers(path: Path) -> list[int]:
    """Up to `VIDEO_FRAMES` frames, evenly spread: neighbours in a video show nearly the same thing."""
    video = cv2.VideoCapture(str(path.resolve()))
    count = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
    # The header's count is an estimate from the duration, which a recording that was streamed or cut off lacks.
    if count < 1 or len(list(itertools.islice(video_frames(path, count - 1), 2))) != 1:
        count = sum(1 for _ in iter(video.grab, False))
    return np.linspace(0, max(count - 1, 0), np.clip(count, 1, VIDEO_FRAMES)).round().astype(int).tolist()


def video_frames(path: Path, start: int = 0) -> Iterator[np.ndarray]:
    video = cv2.VideoCapture(str(path.resolve()))
    if start and video.get(cv2.CAP_PROP_FRAME_COUNT) > start:
        video.set(cv2.CAP_PROP_POS_FRAMES, start)
    else:  # OpenCV seeks no further than the count that it believes
        all(video.grab() for _ in range(start))
    while (frame := video.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def read_mask(path: Path) -> np.ndarray:
    with open_image(path) as mask:
        return np.array(mask)


def encode(pixels: np.ndarray, suffix: str = ".png") -> bytes:
    """An RGB image or a mask as the bytes of a file."""
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.shape[2:] == (3,) else pixels)[
        1
    ].tobytes()


def write_image(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming_a_full_disk(path):
        path.write_bytes(encode(pixels, path.suffix))
