"""The Grain pipeline from records to batches of crops."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import grain
import numpy as np

from .builders import crop_round
from .sample import Sample
from .shards import Shard

_CACHED_BYTES = 400 << 20  # of decoded patches, for each domain
_BATCHES_AHEAD = 8
_ENDLESS = 2**40


class Augmentation(NamedTuple):
    mirror: bool = True
    rotation: float = 0.0  # the greatest angle, in degrees


class Pipeline:
    """A batch depends on the seed and its step alone, so resuming needs no stored position."""

    def __init__(
        self,
        domains: Mapping[str, Any],
        crop: int,
        batch_size: int,
        seed: int,
        shard: Shard | None = None,
        augmentation: Augmentation | None = None,
    ) -> None:
        """`domains` has the records of `source` and `real`, or of `pairs`. A `crop` of 0 keeps frames whole.

        With a `shard`, this process reads its own stretch of each batch, and no other records.
        """
        self._batch_size, self._shard = batch_size, shard or Shard()
        cut = functools.partial(_random_crop, crop=crop, augmentation=augmentation or Augmentation())
        self._crops = {name: _crops(records, cut, 2 * seed + i) for i, (name, records) in enumerate(domains.items())}

    def batches_from(self, step: int) -> Iterator[dict[str, np.ndarray]]:
        """uint8 `source` and `real`, (batch, height, width, 3), and for pairs their `regions`."""
        batches = grain.MapDataset.range(step, _ENDLESS).map(self._batch)
        return iter(batches.to_iter_dataset(grain.ReadOptions(num_threads=4, prefetch_buffer_size=_BATCHES_AHEAD)))

    def _batch(self, step: int) -> dict[str, np.ndarray]:
        share = self._batch_size // self._shard.total
        first = step * self._batch_size + self._shard.number * share
        batch = {name: np.stack([crops[first + i] for i in range(share)]) for name, crops in self._crops.items()}
        if "pairs" not in batch:
            return batch
        return dict(zip(("source", "real", "regions"), np.split(batch["pairs"], [3, 6], axis=-1), strict=True))


def _crops(records: Any, cut: Callable[..., np.ndarray], seed: int) -> Any:
    def layers(index: int) -> tuple[np.ndarray, np.ndarray]:
        """A pair is one image of many channels, so that nothing can move one half without the other."""
        record = records[index]
        extras = [record["real"], record["instances"], record["kinds"]] if "real" in record else []
        return np.dstack([record["image"], *extras]), record["focus"]

    read = functools.lru_cache(_CACHED_BYTES // layers(0)[0].nbytes)(layers)
    return grain.MapDataset.range(len(records)).seed(seed).shuffle().repeat().map(read).random_map(cut)


def _random_crop(
    record: tuple[np.ndarray, np.ndarray], rng: np.random.Generator, crop: int, augmentation: Augmentation
) -> np.ndarray:
    sample = Sample(record[0])
    if crop:
        sample = crop_round(sample, rng.choice(record[1]) + rng.integers(-crop // 4, crop // 4, 2), crop)
    if augmentation.mirror and rng.random() < 0.5:
        sample = sample.mirrored()
    if augmentation.rotation:
        return _rotated(sample.image, rng.uniform(-augmentation.rotation, augmentation.rotation))
    return sample.image


def _rotated(layers: np.ndarray, degrees: float) -> np.ndarray:
    """Turns two pictures and their regions, which must not be blended. The corners are filled by reflection."""
    size = layers.shape[1::-1]
    matrix = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), degrees, 1)
    pieces = zip(
        np.split(layers, [3, 6], axis=-1), (cv2.INTER_LINEAR, cv2.INTER_LINEAR, cv2.INTER_NEAREST), strict=True
    )
    return np.dstack([cv2.warpAffine(x, matrix, size, flags=how, borderMode=cv2.BORDER_REFLECT) for x, how in pieces])
