"""A trained generator, applied to RGB uint8 images of any size."""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .checkpoints import Checkpoints
from .compiler import tuned_jit
from .methods.codebook import draw_hints
from .methods.definitions import Generator, Method
from .methods.networks import CycleGenerator
from .methods.paired_networks import PairedGenerator
from .steps import to_signed, to_uint8

_BUCKET = 128  # sides are padded to a multiple of this, so that a folder of mixed sizes compiles few programs
_MAX_PIXELS = 1536**2  # a 1080p frame goes through whole
_BATCH_PIXELS = {"cpu": 256**2, "gpu": 32 * 256**2, "tpu": 32 * 256**2}
_SURVEY_GRID = 4


class Translator:
    def __init__(
        self, generator: Generator, weights: Any, max_pixels: int = _MAX_PIXELS, frame: Sequence[int] = ()
    ) -> None:
        """`frame` is the height and width of the whole frames that it was trained on, if any. Those go unpadded."""
        self.generator, self._max_pixels, self._frame = generator, max_pixels, tuple(frame)
        self.use(weights)
        self._margin = -(-generator.reach // generator.stride) * generator.stride
        self._tile = max(math.isqrt(max_pixels) // _BUCKET * _BUCKET, 4 * self._margin)

        def run(variables: Any, images: jax.Array, noise: jax.Array) -> jax.Array:
            translated: Any = generator.apply(variables, to_signed(images), noise)
            return to_uint8(translated)

        def moments(variables: Any, images: jax.Array, noise: jax.Array) -> Any:
            return generator.apply(variables, to_signed(images), noise, mutable="moments")[1]

        self._run, self._moments = tuned_jit(run), tuned_jit(moments)

    @classmethod
    def load(cls, method: Method, workdir: Path, step: int | None = None, frame: Sequence[int] = ()) -> "Translator":
        shapes = jax.eval_shape(method.init, jax.random.key(0))[0]["real"]
        return cls(method.generator, Checkpoints(workdir).restore("translator", shapes, step)[1], frame=frame)

    def use(self, weights: Any) -> None:
        """Changes the weights, and keeps the compiled programs."""
        self.weights = jax.device_put(weights)

    def __call__(
        self, images: Sequence[np.ndarray], seeds: Sequence[int], regions: Sequence[np.ndarray] = ()
    ) -> list[np.ndarray]:
        """Each result depends on its image and seed alone. A paired generator also needs each image's `regions`."""
        padded = list(map(self._padded, images))
        if isinstance(self.generator, PairedGenerator):
            kinds, rngs = self.generator.kinds, map(np.random.default_rng, seeds)
            noise = [draw_hints(rng, kinds, self._padded(x)) for rng, x in zip(rngs, regions, strict=True)]
        else:
            noise = [self._noise(x, seed) for x, seed in zip(padded, seeds, strict=True)]
        by_shape = collections.defaultdict(list)
        results: dict[int, np.ndarray] = {}
        for index, image in enumerate(padded):
            by_shape[image.shape[:2]].append(index)
        for (height, width), indices in by_shape.items():
            if height * width > self._max_pixels:
                results |= {index: self._in_tiles(padded[index], noise[index]) for index in indices}
                continue
            size = max(_BATCH_PIXELS[jax.default_backend()] // (height * width), 1)
            for batch in (indices[start : start + size] for start in range(0, len(indices), size)):
                full = np.resize(batch, size)
                output = self._run(self.weights, *(_stacked([x[i] for i in full]) for x in (padded, noise)))
                results |= dict(zip(batch, np.asarray(output), strict=False))
        return [results[index][: image.shape[0], : image.shape[1]] for index, image in enumerate(images)]

    def flops(self, height: int, width: int) -> float:
        """What the compiler counts for one image that needs no tiles, with an unpaired generator."""
        image = self._padded(np.zeros((height, width, 3), np.uint8))[None]
        return self._run.lower(self.weights, image, self._noise(image[0], 0)[None]).compile().cost_analysis()["flops"]

    def _noise(self, image: np.ndarray, seed: int) -> np.ndarray:
        channels = 0 if isinstance(self.generator, CycleGenerator) else 1  # it takes none, so a GPU need not wait
        return np.random.default_rng(seed).standard_normal((*image.shape[:2], channels), np.float32)

    def _padded(self, x: np.ndarray) -> np.ndarray:
        margins = [(0, -side % _BUCKET) for side in x.shape[:2]]
        return x if x.shape[:2] == self._frame else np.pad(x, [*margins, (0, 0)], "symmetric")

    def _in_tiles(self, image: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Tiles overlap by the generator's reach and share one set of normalisation moments, so no seam can arise."""
        variables = self.weights | self._moments(self.weights, self._survey(image)[None], self._survey(noise)[None])
        output = np.empty_like(image)
        for (rows, kept_rows), (columns, kept_columns) in itertools.product(*map(self._spans, image.shape[:2])):
            tile = np.asarray(self._run(variables, image[None, rows, columns], noise[None, rows, columns]))[0]
            output[rows, columns][kept_rows, kept_columns] = tile[kept_rows, kept_columns]
        return output

    def _spans(self, length: int) -> Iterator[tuple[slice, slice]]:
        """Each tile's place along one axis, and the stretch of it that is right. Later tiles overwrite earlier ones."""
        side = min(self._tile, length)
        for start in [*range(0, length - side, self._tile - 2 * self._margin), length - side]:
            yield slice(start, start + side), slice(self._margin if start else 0, side)

    def _survey(self, image: np.ndarray) -> np.ndarray:
        """One tile's worth of patches from all over the image, at their own scale."""
        for axis in (0, 1):
            patch = min(self._tile, image.shape[axis]) // _SURVEY_GRID
            starts = np.linspace(0, image.shape[axis] - patch, _SURVEY_GRID).astype(int)
            image = image.take((starts[:, None] + np.arange(patch)).ravel(), axis)
        return image


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """A large frame goes alone, and is not copied."""
    return np.stack(arrays) if len(arrays) > 1 else arrays[0][None]
