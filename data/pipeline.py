"""The Grain pipeline from the two domains' records to batches of crops."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import grain
import numpy as np

from .builders import crop_round
from .sample import Sample

_CACHED_BYTES = 400 << 20  # of decoded patches, for each domain
_BATCHES_AHEAD = 8


class Pipeline:
    """A batch depends on the seed and its step alone, so resuming needs no stored position."""

    def __init__(
        self, domains: Mapping[str, Any], crop: int, batch_size: int, seed: int, shard: tuple[int, int] = (0, 1)
    ) -> None:
        """`shard` is this process's index and the number of processes, each of which reads its share of a batch."""
        self._batch_size, self._shard = batch_size, shard
        self._crops = {name: _crops(records, crop, 2 * seed + i) for i, (name, records) in enumerate(domains.items())}

    def batches_from(self, step: int) -> Iterator[dict[str, np.ndarray]]:
        """uint8 crops, (batch, crop, crop, 3), by domain."""
        index, count = self._shard
        own = slice(step * self._batch_size + index, None, count)
        streams = [crops[own].batch(self._batch_size // count, drop_remainder=True) for crops in self._crops.values()]
        named = grain.experimental.ZipMapDataset(streams).map(lambda pair: dict(zip(self._crops, pair, strict=True)))
        return iter(named.to_iter_dataset(grain.ReadOptions(num_threads=4, prefetch_buffer_size=_BATCHES_AHEAD)))


def _crops(records: Any, crop: int, seed: int) -> grain.MapDataset[np.ndarray]:
    read = functools.lru_cache(_CACHED_BYTES // records[0]["image"].nbytes)(records.__getitem__)

    def random_crop(record: Mapping[str, Any], rng: np.random.Generator) -> np.ndarray:
        centre = rng.choice(record["focus"]) + rng.integers(-crop // 4, crop // 4, 2)
        sample = crop_round(Sample(record["image"]), centre, crop)
        return (sample.mirrored() if rng.random() < 0.5 else sample).image

    return grain.MapDataset.range(len(records)).seed(seed).shuffle().repeat().map(read).random_map(random_crop)
