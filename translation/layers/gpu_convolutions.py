"""The operators of `convolutions`, in the shapes that a GPU's tensor cores run best."""

import jax
import jax.numpy as jnp

from . import convolutions as plain
from .convolutions import LAYOUT, Convolutions

_THIN = 16  # channels; fewer leave most of a tensor core's tile empty
_FOLD = 8  # pixels


def conv(x: jax.Array, kernel: jax.Array, stride: int, padding: int = 0) -> jax.Array:
    size, _, inputs, outputs = kernel.shape
    if size > 3 and min(inputs, outputs) < _THIN:
        return _conv_folded(x, kernel, stride, padding, _FOLD // stride)
    return plain.conv(x, kernel, stride, padding)


def _conv_folded(x: jax.Array, kernel: jax.Array, stride: int, padding: int, fold: int) -> jax.Array:
    """Takes each `fold` outputs of a row as the channels of one pixel, and their inputs likewise.

    That moves no data, as the pixels of a row lie side by side. The kernel becomes a band with a copy for each output.
    """
    (n, height, width, inputs), size, step = x.shape, len(kernel), fold * stride
    columns, before = (width + 2 * padding - size) // stride + 1, -(-padding // step)
    starts = [before * step - padding + stride * output for output in range(fold)]
    taps = -(-(starts[-1] + size) // step)
    band = [jnp.pad(kernel, ((0, 0), (start, taps * step - start - size), (0, 0), (0, 0))) for start in starts]
    x = jnp.pad(x, ((0, 0), (0, 0), (0, -width % step), (0, 0))).reshape(n, height, -1, step * inputs)
    after = -(-columns // fold) + taps - 1 - before - x.shape[2]
    y = jax.lax.conv_general_dilated(
        x,
        jnp.concatenate(band, axis=-1).reshape(size, taps, step * inputs, -1),
        (stride, 1),
        ((padding, padding), (before, after)),
        dimension_numbers=LAYOUT,
    )
    return y.reshape(*y.shape[:2], -1, kernel.shape[-1])[:, :, :columns]


ON_A_GPU = Convolutions(conv, plain.conv_transpose, plain.dense_convs)
