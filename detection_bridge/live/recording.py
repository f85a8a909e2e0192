"""Keeps `watch`'s annotated frames, in a folder or as a video. No file is ever overwritten."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from ...data.errors import InputError
from ...data.folders import check_outside, work_folder
from ...data.formats.images import VIDEO_SUFFIXES, encode
from ...data.sample import Sample

_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}  # in every OpenCV wheel

Record = Callable[[str, np.ndarray, float], None]  # a frame's name, its pixels, and its source's frames a second


def open_recording(out: Path, inputs: Sequence[Path]) -> contextlib.AbstractContextManager[Record]:
    is_video = out.suffix.lower() in VIDEO_SUFFIXES and not out.is_dir()
    return _video(out, inputs) if is_video else _folder(out, inputs)


@contextlib.contextmanager
def _folder(out: Path, inputs: Sequence[Path]) -> Iterator[Record]:
    def record(name: str, image: np.ndarray, _: float) -> None:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        for copy in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
            with contextlib.suppress(FileExistsError), (out / f"{name}{copy}.jpg").open("xb") as file:
                file.write(encode(image, ".jpg"))
                return

    with work_folder(out, "annotated", inputs):
        yield record


@contextlib.contextmanager
def _video(out: Path, inputs: Sequence[Path]) -> Iterator[Record]:
    """It takes the size and rate of the first frame, and later frames are fitted into that size."""
    check_outside(out, inputs)
    if out.suffix.lower() not in _CODECS:
        raise InputError(f"{out} cannot be written as a video. Give an --out that ends in {', '.join(_CODECS)}.")
    if out.exists():
        raise InputError(f"{out} already exists, and is left alone. Choose another --out.")
    writer, size = cv2.VideoWriter(), (0, 0)

    def record(_: str, image: np.ndarray, rate: float) -> None:
        nonlocal size
        frame = Sample(image)
        if not writer.isOpened():
            size = (frame.size[0] + frame.size[0] % 2, frame.size[1] + frame.size[1] % 2)  # codecs need even sides
            out.parent.mkdir(parents=True, exist_ok=True)
            if not writer.open(str(out.resolve()), cv2.VideoWriter.fourcc(*_CODECS[out.suffix.lower()]), rate, size):
                raise InputError(f"{out} cannot be written. Check its folder, or give a folder as --out.")
        fitted = frame.zoomed(min(size[0] / frame.size[0], size[1] / frame.size[1], 1)).padded(*size)
        writer.write(cv2.cvtColor(fitted.image, cv2.COLOR_RGB2BGR))

    try:
        yield record
    finally:
        writer.release()
