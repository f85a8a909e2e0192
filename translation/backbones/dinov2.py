"""DINOv2 (Oquab et al., 2023), frozen, as a source of patch features. It takes the weights that Hugging Face hosts."""

import contextlib
import functools
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from ..compiler import quick_jit
from ..layers.modules import choose_compute

PATCH = 14
_HEAD_WIDTH = 64
_NORM_EPSILON = 1e-6
_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class Block(nn.Module):
    """One transformer layer. Products take operands in `dtype`; their sums and the residual stream are float32."""

    dtype: Any

    def _product(self, subscripts: str, a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.einsum(subscripts, a.astype(self.dtype), b.astype(self.dtype), preferred_element_type=jnp.float32)

    def _dense(self, name: str, x: jax.Array, features: int) -> jax.Array:
        kernel = self.param(f"{name}_kernel", nn.initializers.zeros, (x.shape[-1], features))
        return self._product("ni,io->no", x, kernel) + self.param(f"{name}_bias", nn.initializers.zeros, (features,))

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """(tokens, width). The norms' and layer scales' gains are folded into the dense layers beside them."""
        tokens, width = x.shape
        mixed = self._dense("qkv", _normalised(x), 3 * width).reshape(tokens, 3, -1, _HEAD_WIDTH)
        query, key, value = mixed.transpose(1, 2, 0, 3)
        logits = self._product("hqc,hkc->hqk", query / _HEAD_WIDTH**0.5, key)
        weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
        attended = self._product("hqk,hkc->hqc", weights, value) / weights.sum(axis=-1, keepdims=True)
        x += self._dense("out", attended.swapaxes(0, 1).reshape(tokens, width), width)
        return x + self._dense("fc2", nn.gelu(self._dense("fc1", _normalised(x), 4 * width)), width)


def _normalised(x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=_NORM_EPSILON)


def cpu_has_bfloat16() -> bool:
    return bool(np._core._multiarray_umath.__cpu_features__.get("AVX512BF16"))  # type: ignore[attr-defined]


def fastest_dtype() -> Any:
    """bfloat16 moves the features by about 1%. A CPU without it would emulate it slowly."""
    if jax.default_backend() != "cpu":
        return choose_compute().dtype
    return jnp.bfloat16 if cpu_has_bfloat16() else jnp.float32


class Dinov2:
    """Maps a uint8 image whose sides are multiples of 14 to (rows, columns, features), in bfloat16.

    The features are the patch tokens after half, three quarters and all of the layers, each normalised.
    """

    def __init__(self, weights: Path, dtype: Any = jnp.float32) -> None:
        stored = safetensors.numpy.load_file(weights)
        depth = sum(name.endswith("norm1.weight") for name in stored)
        self._taps = (depth // 2, 3 * depth // 4, depth)
        self.width = len(self._taps) * stored["embeddings.cls_token"].shape[-1]
        self._blocks = [jax.device_put(_folded(stored, f"encoder.layer.{i}.", dtype)) for i in range(depth)]
        self._apply = quick_jit(Block(dtype).apply)  # one layer compiles in a twelfth of the time
        self._embedded = quick_jit(_embedded)
        kernel = stored["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
        positions = stored["embeddings.position_embeddings"][0]
        self._kernel = jnp.asarray(kernel.reshape(-1, kernel.shape[-1]))
        self._class_token = jnp.asarray(stored["embeddings.cls_token"][0] + positions[:1])
        side = round((len(positions) - 1) ** 0.5)
        grid = positions[1:].reshape(side, side, -1) + stored["embeddings.patch_embeddings.projection.bias"]
        self._positions = functools.cache(lambda rows, columns: jnp.asarray(_resized(grid, rows, columns)))
        # Threads that meet a new shape together each compile it. On a GPU they then time kernels against each other.
        self._turn = contextlib.nullcontext() if jax.default_backend() == "cpu" else threading.Lock()

    def __call__(self, image: np.ndarray) -> np.ndarray:
        rows, columns = (side // PATCH for side in image.shape[:2])
        with self._turn:
            x, taps = self._embedded(image, self._kernel, self._positions(rows, columns), self._class_token), []
            for number, params in enumerate(self._blocks, start=1):
                x = self._apply({"params": params}, x)
                taps += [x] * (number in self._taps)
            return np.asarray(_joined(taps)).reshape(rows, columns, -1)


def _embedded(image: jax.Array, kernel: jax.Array, positions: jax.Array, class_token: jax.Array) -> jax.Array:
    x = (image.astype(jnp.float32) / 255 - _MEAN) / _DEVIATION
    patches = x.reshape(len(x) // PATCH, PATCH, -1, PATCH * 3).swapaxes(1, 2).reshape(-1, len(kernel))
    return jnp.concatenate([class_token, patches @ kernel + positions])


@jax.jit
def _joined(taps: list[jax.Array]) -> jax.Array:
    return jnp.concatenate([_normalised(x[1:]) for x in taps], axis=-1).astype(jnp.bfloat16)


def _resized(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """With the published model's bicubic kernel, whose a is −0.75 where JAX's is −0.5."""

    def weights(old: int, new: int) -> np.ndarray:
        taps = np.arange(-2, old + 2)
        t = abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - taps)
        near, far = (1.25 * t - 2.25) * t**2 + 1, -0.75 * (((t - 5) * t + 8) * t - 4)
        return np.where(t < 1, near, far * (t < 2)) @ np.eye(old)[taps.clip(0, old - 1)]

    resized = np.einsum("ra,abf,cb->rcf", weights(len(grid), rows), grid, weights(len(grid), columns), optimize=True)
    return resized.reshape(rows * columns, -1).astype(np.float32)


def _folded(stored: Mapping[str, np.ndarray], layer: str, dtype: Any) -> dict[str, np.ndarray]:
    def dense(*names: str) -> list[np.ndarray]:
        return [np.concatenate([stored[f"{layer}{name}.{part}"] for name in names]).T for part in ("weight", "bias")]

    def after(norm: str, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return stored[f"{layer}{norm}.weight"][:, None] * kernel, stored[f"{layer}{norm}.bias"] @ kernel + bias

    def before(scale: str, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return kernel * stored[f"{layer}{scale}.lambda1"], bias * stored[f"{layer}{scale}.lambda1"]

    layers = {
        "qkv": after("norm1", *dense(*(f"attention.attention.{name}" for name in ("query", "key", "value")))),
        "out": before("layer_scale1", *dense("attention.output.dense")),
        "fc1": after("norm2", *dense("mlp.fc1")),
        "fc2": before("layer_scale2", *dense("mlp.fc2")),
    }
    kernels = {f"{name}_kernel": np.ascontiguousarray(kernel).astype(dtype) for name, (kernel, _) in layers.items()}
    return kernels | {f"{name}_bias": bias for name, (_, bias) in layers.items()}
