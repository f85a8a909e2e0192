"""Inception-v3 up to its pooled features, for FID and KID. Its layers are named as in timm, whose weights it takes."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from ..steps import to_signed

SIDE = 299
_NORM_EPSILON = 1e-3
_ROW, _COLUMN = (1, 7), (7, 1)


class Inception(nn.Module):
    """Takes uint8 images of 299×299. Batch norm is folded into the convolutions."""

    def _conv(self, name: str, x: jax.Array, features: int, size: Any = 1, stride: int = 1, same: bool = True) -> Any:
        size, padding = (size, size) if isinstance(size, int) else size, "SAME" if same and stride == 1 else "VALID"
        return nn.relu(nn.Conv(features, size, stride, padding, precision="highest", name=name)(x))

    def _branch(self, name: str, x: jax.Array, *layers: tuple[Any, ...]) -> jax.Array:
        for number, layer in enumerate(layers, start=1):
            x = self._conv(f"{name}_{number}" if len(layers) > 1 else name, x, *layer)
        return x

    def _mixed(self, name: str, x: jax.Array, first: int, pooled: int, *middle: jax.Array) -> jax.Array:
        sums = jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 3, 3, 1), (1, 1, 1, 1), "SAME")
        smooth = self._conv(f"{name}.branch_pool", sums / 9, pooled)
        return jnp.concatenate([self._conv(f"{name}.branch1x1", x, first), *middle, smooth], axis=-1)

    def _forked(self, name: str, x: jax.Array) -> list[jax.Array]:
        return [self._conv(f"{name}a", x, 384, (1, 3)), self._conv(f"{name}b", x, 384, (3, 1))]

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        shrunk = functools.partial(nn.max_pool, window_shape=(3, 3), strides=(2, 2))
        x = self._conv("Conv2d_1a_3x3", to_signed(images), 32, 3, 2)
        x = shrunk(self._conv("Conv2d_2b_3x3", self._conv("Conv2d_2a_3x3", x, 32, 3, same=False), 64, 3))
        x = shrunk(self._conv("Conv2d_4a_3x3", self._conv("Conv2d_3b_1x1", x, 80), 192, 3, same=False))
        for name, pooled in (("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64)):
            wide = self._branch(f"{name}.branch5x5", x, (48,), (64, 5))
            x = self._mixed(name, x, 64, pooled, wide, self._branch(f"{name}.branch3x3dbl", x, (64,), (96, 3), (96, 3)))
        double = self._branch("Mixed_6a.branch3x3dbl", x, (64,), (96, 3), (96, 3, 2))
        x = jnp.concatenate([self._conv("Mixed_6a.branch3x3", x, 384, 3, 2), double, shrunk(x)], axis=-1)
        for name, n in (("Mixed_6b", 128), ("Mixed_6c", 160), ("Mixed_6d", 160), ("Mixed_6e", 192)):
            single = self._branch(f"{name}.branch7x7", x, (n,), (n, _ROW), (192, _COLUMN))
            double = self._branch(f"{name}.branch7x7dbl", x, (n,), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW))
            x = self._mixed(name, x, 192, 192, single, double)
        single = self._branch("Mixed_7a.branch3x3", x, (192,), (320, 3, 2))
        double = self._branch("Mixed_7a.branch7x7x3", x, (192,), (192, _ROW), (192, _COLUMN), (192, 3, 2))
        x = jnp.concatenate([single, double, shrunk(x)], axis=-1)
        for name in ("Mixed_7b", "Mixed_7c"):
            singles = self._forked(f"{name}.branch3x3_2", self._conv(f"{name}.branch3x3_1", x, 384))
            doubles = self._forked(f"{name}.branch3x3dbl_3", self._branch(f"{name}.branch3x3dbl", x, (448,), (384, 3)))
            x = self._mixed(name, x, 320, 192, *singles, *doubles)
        return x.mean((1, 2))


def load_inception(weights: Path) -> Callable[[np.ndarray], Any]:
    """A jitted function from images to their 2,048 features, with the weights of a safetensors file."""
    stored = safetensors.numpy.load_file(weights)
    layers = jax.eval_shape(Inception().init, jax.random.key(0), jnp.zeros((1, SIDE, SIDE, 3), jnp.uint8))["params"]
    params = jax.device_put({"params": {name: _folded(stored, name) for name in layers}})
    return functools.partial(jax.jit(Inception().apply), params)


def _folded(stored: Mapping[str, np.ndarray], layer: str) -> dict[str, np.ndarray]:
    gain = stored[f"{layer}.bn.weight"] / np.sqrt(stored[f"{layer}.bn.running_var"] + _NORM_EPSILON)
    bias = stored[f"{layer}.bn.bias"] - gain * stored[f"{layer}.bn.running_mean"]
    return {"kernel": stored[f"{layer}.conv.weight"].transpose(2, 3, 1, 0) * gain, "bias": bias}
