"""Puts translated parts among the things that a camera sees and that have no mesh, which no translator can invent."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import joblib
import numpy as np

from .dataset import Dataset, write_classes, write_sample
from .folders import is_fresh, key_of, staged
from .frames import Frame
from .pairs import Pair
from .sample import Sample, filled

_MARGIN_PX = 4  # for poses that are a little off


def composite(translated: Dataset, pairs: Sequence[Pair], out: Path, seed: int) -> Path:
    """Writes each translation's parts over a photo of the `pairs`, whose own parts are painted out."""

    def write(number: int, frame: Frame) -> None:
        sample, rng = frame.load(), np.random.default_rng([seed, number])
        render, photo = (side.load() for side in pairs[int(rng.integers(len(pairs)))])
        hole = cv2.dilate(_parts(render).astype(np.uint8), np.ones((2 * _MARGIN_PX + 1,) * 2, np.uint8)) > 0
        backdrop = cv2.resize(np.where(hole[..., None], filled(photo.image, hole), photo.image), sample.size)
        cover = cv2.GaussianBlur(_parts(sample).astype(np.float32), (0, 0), 0.8)
        image = cv2.blendLinear(sample.image, backdrop, cover, 1 - cover)
        write_sample(partial, frame.name, replace(sample, image=image), translated.classes)

    key = key_of(translated.key, [(render.digest, photo.digest) for render, photo in pairs], seed)
    if not is_fresh(out, key):
        with staged(out, "composites", key) as partial, ThreadPoolExecutor(joblib.cpu_count()) as pool:
            list(pool.map(write, range(len(translated.frames)), translated.frames))
            write_classes(partial, translated.classes)
    return out


def _parts(sample: Sample) -> np.ndarray:
    return sample.region(sample.boxes) if sample.mask is None else sample.mask > 0
