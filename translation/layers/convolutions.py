"""The three convolution operators that every network is made of, as XLA's own convolutions.

Activations are NHWC and kernels HWIO. `fast_convolutions` and `gpu_convolutions` compute the same in other ways.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

LAYOUT = ("NHWC", "HWIO", "NHWC")
SLOPE = 0.2


class Convolutions(NamedTuple):
    """One implementation of the operators. Networks take this, and do not know which one they have."""

    conv: Callable[[jax.Array, jax.Array, int, int], jax.Array]
    conv_transpose: Callable[[jax.Array, jax.Array], jax.Array]
    dense_convs: Callable[[jax.Array, Sequence[jax.Array], Sequence[jax.Array]], jax.Array]


def leaky_relu(x: jax.Array) -> jax.Array:
    return jnp.where(x > 0, x, SLOPE * x)


def pad(x: jax.Array, width: int, mode: str = "constant") -> jax.Array:
    return jnp.pad(x, ((0, 0), (width, width), (width, width), (0, 0)), mode)


def space_to_depth(x: jax.Array) -> jax.Array:
    """Each 2×2 block becomes one pixel, whose channels run over row, column and then channel."""
    n, height, width, c = x.shape
    return x.reshape(n, height // 2, 2, width // 2, 2 * c).swapaxes(2, 3).reshape(n, height // 2, width // 2, 4 * c)


def depth_to_space(x: jax.Array) -> jax.Array:
    n, height, width, c = x.shape
    return x.reshape(n, height, width, 2, c // 2).swapaxes(2, 3).reshape(n, 2 * height, 2 * width, c // 4)


def conv(x: jax.Array, kernel: jax.Array, stride: int, padding: int = 0) -> jax.Array:
    """Cross-correlation, with zero padding."""
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, ((padding,) * 2,) * 2, dimension_numbers=LAYOUT)


def conv_transpose(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The 3×3 transposed convolution that doubles the size: stride 2, padding 1, output padding 1."""
    return jax.lax.conv_general_dilated(
        x, kernel[::-1, ::-1], (1, 1), ((1, 2), (1, 2)), lhs_dilation=(2, 2), dimension_numbers=LAYOUT
    )


def dense_convs(x: jax.Array, kernels: Sequence[jax.Array], biases: Sequence[jax.Array]) -> jax.Array:
    """Zero-padded 3×3 convolutions that each see all earlier outputs, with leaky ReLU after all but the last."""
    return regrouped(x, kernels, biases, lambda y: y, lambda y, kernel: conv(y, kernel, 1, 1), lambda y: y)


def regrouped(
    x: jax.Array,
    kernels: Sequence[jax.Array],
    biases: Sequence[jax.Array],
    prepare: Callable[[jax.Array], jax.Array],
    multiply: Callable[[jax.Array, jax.Array], jax.Array],
    finish: Callable[[jax.Array], jax.Array],
) -> jax.Array:
    """`dense_convs`, where a convolution is `finish(multiply(prepare(x), kernel))` and `finish` is linear.

    Each feature map is prepared once. The wide input is never copied, and is multiplied once for all thin layers.
    """
    channels, wide = x.shape[-1], prepare(x)
    thin_kernels = jnp.concatenate([kernel[:, :, :channels] for kernel in kernels[:-1]], axis=-1)
    from_wide = jnp.split(multiply(wide, thin_kernels), len(kernels) - 1, axis=-1)
    from_wide.append(multiply(wide, kernels[-1][:, :, :channels]))
    grown: list[jax.Array] = []
    for products, kernel, bias in zip(from_wide, kernels, biases, strict=True):
        if grown:
            products += multiply(jnp.concatenate(grown, axis=-1), kernel[:, :, channels:])
        y = finish(products) + bias
        grown.append(prepare(leaky_relu(y)))
    return y


PLAIN = Convolutions(conv, conv_transpose, dense_convs)
