"""Puts translated parts among the things that a camera sees and that have no mesh, which no translator can invent."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import joblib
import numpy as np

from ..dataset import Dataset, write_classes, write_sample
from ..folders import is_fresh, key_of, staged
from ..frames import Frame
from ..sample import Sample, filled
from .pairs import Pair

_MARGIN_PX = 3  # for poses that are a little off
_CACHED_PHOTOS = 100


def composite(translated: Dataset, pairs: Sequence[Pair], out: Path, seed: int) -> Path:
    """Writes each translation's parts over the photo of the `pairs` where parts lie most alike, painted clear."""

    @functools.lru_cache(_CACHED_PHOTOS)
    def scenery(number: int) -> tuple[np.ndarray, np.ndarray]:
        render, photo = (side.load() for side in pairs[number])
        hole = cv2.dilate(_parts(render).astype(np.uint8), np.ones((2 * _MARGIN_PX + 1,) * 2, np.uint8))
        return np.where(hole[..., None], filled(photo.image, hole > 0), photo.image), hole

    def write(number: int, frame: Frame) -> None:
        sample, rng = frame.load(), np.random.default_rng([seed, number])
        chosen = np.square(layouts - _layout(sample)).sum(axis=1).argmin(), rng.integers(len(pairs))
        (photo, hole), (other, _) = ([cv2.resize(x, sample.size) for x in scenery(n)] for n in chosen)
        write_sample(partial, frame.name, _among(rng, sample, photo, hole > 0, other), translated.classes)

    key = key_of(translated.key, [(render.digest, photo.digest) for render, photo in pairs], seed)
    if not is_fresh(out, key):
        layouts = np.array([_layout(render.load()) for render, _ in pairs])
        with staged(out, "composites", key) as partial, ThreadPoolExecutor(joblib.cpu_count()) as pool:
            list(pool.map(write, range(len(translated.frames)), translated.frames))
            write_classes(partial, translated.classes)
    return out


def _among(rng: np.random.Generator, sample: Sample, photo: np.ndarray, hole: np.ndarray, other: np.ndarray) -> Sample:
    """Pieces of the `other` photo fill the holes and lie over some parts, so that a pasted outline tells nothing."""

    def moved(x: np.ndarray) -> np.ndarray:
        return np.roll(x[:, ::-1], (rng.uniform(-0.5, 0.5, 2) * x.shape[:2]).astype(int), (0, 1))

    image = _pasted(sample.image, _parts(sample), _pasted(moved(other), hole, photo))
    if sample.mask is not None:
        decoys = moved(sample.mask > 0)
        sample, image = sample.occluded(decoys), _pasted(moved(other), decoys, image)
    # Nor may the translator's grain.
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 1.1)) + rng.normal(0, rng.uniform(0, 4), image.shape)
    return replace(sample, image=image.clip(0, 255).astype(np.uint8))


def _layout(sample: Sample) -> np.ndarray:
    return cv2.resize(_parts(sample).astype(np.float32), (24, 24), interpolation=cv2.INTER_AREA).ravel()


def _pasted(image: np.ndarray, region: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """It fades out within the region, or a rim of what lay round it would come along."""
    cover = (2 * cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1.2) - 1).clip(0, 1) ** 1.5
    return cv2.blendLinear(image, onto, cover, 1 - cover)


def _parts(sample: Sample) -> np.ndarray:
    return sample.region(sample.boxes) if sample.mask is None else sample.mask > 0
