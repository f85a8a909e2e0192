"""The operators of `convolutions` as matrix products, which XLA runs on a CPU far faster than its own convolutions."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from . import winograd
from .convolutions import Convolutions, depth_to_space, leaky_relu, space_to_depth

_THIN = 8  # channels; fewer do not fill a vector register


def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, _, inputs, outputs = kernel.shape
    if stride == 2:
        return _conv_strided(x, kernel)
    if outputs < _THIN:
        return _conv_to_few(x, kernel)
    if inputs < _THIN:
        return _conv_from_few(x, kernel)
    return winograd.conv(x, kernel) if 2 <= size <= 4 else _conv_patches(x, kernel)


def _conv_patches(x: jax.Array, kernel: jax.Array) -> jax.Array:
    size = len(kernel)
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    patches = jnp.concatenate([x[:, i : i + height, j : j + width] for i in range(size) for j in range(size)], axis=-1)
    return patches @ kernel.reshape(-1, kernel.shape[-1])


def _conv_from_few(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Gathers the patches as planes, so that what is copied is whole rows and not three numbers at a time."""
    size = len(kernel)
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    planes = x.transpose(3, 0, 1, 2)
    planes = jnp.stack([planes[..., j : j + width] for j in range(size)])
    planes = jnp.stack([planes[..., i : i + height, :] for i in range(size)])
    return jnp.einsum("ijcnhw,ijco->nhwo", planes, kernel)


def _conv_to_few(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Multiplies first, and then shifts and adds the few planes that result."""
    size = len(kernel)
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    planes = jnp.einsum("ijco,nhwc->ijonhw", kernel, x)
    planes = sum(row[..., i : i + height, :] for i, row in enumerate(jnp.unstack(planes)))
    planes = sum(column[..., j : j + width] for j, column in enumerate(jnp.unstack(planes)))
    return planes.transpose(1, 2, 3, 0)


def _conv_strided(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3×3 or 4×4 convolution of stride 2 is a 2×2 one of stride 1, on the image's 2×2 blocks."""
    size, _, inputs, outputs = kernel.shape
    height, width = ((side - size) // 2 * 2 + 4 for side in x.shape[1:3])
    x = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)))[:, :height, :width]
    kernel = jnp.pad(kernel, ((0, 4 - size), (0, 4 - size), (0, 0), (0, 0)))
    kernel = kernel.reshape(2, 2, 2, 2 * inputs, outputs).swapaxes(1, 2).reshape(2, 2, 4 * inputs, outputs)
    return (_conv_patches if inputs < _THIN else winograd.conv)(space_to_depth(x), kernel)


def conv_transpose(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Each of the output's four phases is a small convolution of the input, so no inserted zero is multiplied."""
    _, _, inputs, outputs = kernel.shape
    taps = jnp.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0))).reshape(2, 2, 2, 2, inputs, outputs)[::-1, :, ::-1]
    taps = taps.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, inputs, 4 * outputs)
    return depth_to_space(winograd.conv(jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0))), taps))


def dense_convs(x: jax.Array, kernels: Sequence[jax.Array], biases: Sequence[jax.Array]) -> jax.Array:
    """Transforms each feature map once for all its users, and multiplies the wide input once for all thin layers."""
    n, height, width, channels = x.shape
    tiles = -(-height // 4), -(-width // 4)
    # Where the image does not fill its last tiles, the rest must stay zero: it is the next layer's padding.
    inside = winograd.to_phases(jnp.ones((1, height, width, 1), x.dtype), 4, tiles) if height % 4 or width % 4 else 1
    wide = winograd.transform_same(winograd.to_phases(x, 4, tiles))
    thin_kernels = jnp.concatenate([kernel[:, :, :channels] for kernel in kernels[:-1]], axis=-1)
    from_wide = jnp.split(wide @ winograd.transform_kernel(thin_kernels), len(kernels) - 1, axis=-1)
    from_wide.append(wide @ winograd.transform_kernel(kernels[-1][:, :, :channels]))
    grown: list[jax.Array] = []
    for products, kernel, bias in zip(from_wide, kernels, biases, strict=True):
        if grown:
            products += jnp.concatenate(grown, axis=-1) @ winograd.transform_kernel(kernel[:, :, channels:])
        y = winograd.transform_back(products, 3, (n, *tiles)) + bias
        grown.append(winograd.transform_same(leaky_relu(y) * inside))
    return winograd.from_phases(y, height, width)


FAST = Convolutions(conv, conv_transpose, dense_convs)
