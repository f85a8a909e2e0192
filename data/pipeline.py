"""The Grain pipeline from records to batches of crops."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import grain
import joblib
import numpy as np

from .shards import Shard

_LEAST_CACHE, _MOST_CACHE = 400 << 20, 8 << 30  # bytes of decoded patches, for each domain
_GPU_SIZED = 2**18  # pixels in a batch
_CROPS_AHEAD, _FRAMES_AHEAD = 16, 4  # batches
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
        self._crop, self._batch_size, self._seed = crop, batch_size, seed
        self._shard, self._augmentation = shard or Shard(), augmentation or Augmentation()
        cache = _cache_bytes(batch_size * crop**2)
        self._domains = {
            name: _shuffled(records, 2 * seed + i, cache) for i, (name, records) in enumerate(domains.items())
        }

    def batches_from(self, step: int) -> Iterator[dict[str, np.ndarray]]:
        """uint8 `source` and `real`, (batch, height, width, 3), and for pairs their `regions`."""
        ahead = _CROPS_AHEAD if self._crop else _FRAMES_AHEAD
        options = grain.ReadOptions(num_threads=min(joblib.cpu_count(), ahead), prefetch_buffer_size=ahead)
        return iter(grain.MapDataset.range(step, _ENDLESS).map(self._batch).to_iter_dataset(options))

    def _batch(self, step: int) -> dict[str, np.ndarray]:
        rows = np.split(np.arange(self._batch_size), self._shard.total)[self._shard.number].tolist()
        rng, batch = np.random.default_rng([self._seed, step]), {}
        for name, read in self._domains.items():
            draws = rng.random((self._batch_size, 5)).tolist()  # at once, as a generator for each crop would cost more
            batch[name] = np.stack([self._cut(*read(step * self._batch_size + row), draws[row]) for row in rows])
        if "pairs" not in batch:
            return batch
        return dict(zip(("source", "real", "regions"), np.split(batch["pairs"], [3, 6], axis=-1), strict=True))

    def _cut(self, layers: np.ndarray, focus: list[list[int]], draws: list[float]) -> np.ndarray:
        pick, across, down, coin, turn = draws
        if side := self._crop:
            x, y = focus[int(pick * len(focus))]
            left, top = (
                min(max(int(centre + (draw / 2 - 0.75) * side), 0), length - side)
                for centre, draw, length in ((x, across, layers.shape[1]), (y, down, layers.shape[0]))
            )
            layers = layers[top : top + side, left : left + side]
        mirror, rotation = self._augmentation
        if mirror and coin < 0.5:
            layers = cv2.flip(layers, 1)
        return _rotated(layers, (2 * turn - 1) * rotation) if rotation else layers


def _cache_bytes(batch_pixels: int) -> int:
    """A GPU takes batches faster than patches can be decoded, so its recipes may keep more of them."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(max(memory // 16, _LEAST_CACHE), _MOST_CACHE) if batch_pixels >= _GPU_SIZED else _LEAST_CACHE


def _shuffled(records: Any, seed: int, cache: int) -> Callable[[int], tuple[np.ndarray, list[list[int]]]]:
    """Gives the nth record of endless shuffled epochs, decoded, with its focus points."""

    def layers(index: int) -> tuple[np.ndarray, list[list[int]]]:
        """A pair is one image of many channels, so that nothing can move one half without the other."""
        record = records[index]
        extras = [record["real"], record["instances"], record["kinds"]] if "real" in record else []
        return np.dstack([record["image"], *extras]), record["focus"].tolist()

    room, order = cache // layers(0)[0].nbytes, grain.MapDataset.range(len(records)).shuffle(seed).repeat()
    read = functools.lru_cache(room)(layers)
    return lambda number: read(order[number])


def _rotated(layers: np.ndarray, degrees: float) -> np.ndarray:
    """Turns two pictures and their regions, which must not be blended. The corners are filled by reflection."""
    size = layers.shape[1::-1]
    matrix = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), degrees, 1)
    pieces = zip(
        np.split(layers, [3, 6], axis=-1), (cv2.INTER_LINEAR, cv2.INTER_LINEAR, cv2.INTER_NEAREST), strict=True
    )
    return np.dstack([cv2.warpAffine(x, matrix, size, flags=how, borderMode=cv2.BORDER_REFLECT) for x, how in pieces])
