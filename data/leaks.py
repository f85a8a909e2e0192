"""Finds the test photos that are training photos too."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from .formats.images import decode, to_uint8
from .frames import Frame

_BLOCK = 8  # JPEG keeps the mean of each of its 8×8 blocks, at any usual quality
_MAX_CHANGE = 5  # grey levels, in any one block: a part that has moved changes some block by far more
_MIN_CONTRAST = 4 * _MAX_CHANGE


def shared_photos(test: Sequence[Frame], seen: Sequence[Frame]) -> list[tuple[Frame, Frame]]:
    """Each test frame with the seen one that it is a copy of: exact, saved again with loss, or resized."""
    exact = {frame.pixel_digest: frame for frame in seen}
    frames = [*test, *seen]

    @functools.lru_cache(maxsize=2048)
    def blocks(index: int, size: tuple[int, int]) -> np.ndarray:
        return _block_means(frames[index], size)

    def is_copy(one: int, other: int) -> bool:
        size = min(frames[one].size, frames[other].size)
        ours = blocks(one, size)
        return np.ptp(ours) >= _MIN_CONTRAST and cv2.norm(ours, blocks(other, size), cv2.NORM_INF) <= _MAX_CHANGE

    pairs = []
    for index, frame in enumerate(test):
        # Two frames of an empty belt differ by noise alone, and give away no part.
        suspects = (i for i in range(len(test), len(frames)) if frame.names and _could_be_one(frame, frames[i]))
        if source := exact.get(frame.pixel_digest) or next((frames[i] for i in suspects if is_copy(index, i)), None):
            pairs.append((frame, source))
    return pairs


def _could_be_one(a: Frame, b: Frame) -> bool:
    (width, height), (large_width, large_height) = sorted([a.size, b.size])
    same_shape = abs(large_height * width / large_width - height) <= 1
    return same_shape and min(width, height) >= _BLOCK and abs(a.mean_grey - b.mean_grey) < 2


def _block_means(frame: Frame, size: tuple[int, int]) -> np.ndarray:
    grey = cv2.cvtColor(to_uint8(decode(frame.path, frame.video_frame), frame.white or 255), cv2.COLOR_RGB2GRAY)
    columns, rows = size[0] // _BLOCK, size[1] // _BLOCK
    whole = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)[: rows * _BLOCK, : columns * _BLOCK]
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
