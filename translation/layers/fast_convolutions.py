"""The operators of `convolutions` as matrix products, which XLA runs on a CPU far faster than its own convolutions."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from . import winograd
from .convolutions import Convolutions, depth_to_space, pad, regrouped, space_to_depth

_THIN = 8  # channels; fewer do not fill a vector register


def conv(x: jax.Array, kernel: jax.Array, stride: int, padding: int = 0) -> jax.Array:
    x, (size, _, inputs, outputs) = pad(x, padding), kernel.shape
    balanced = max(inputs, outputs) < _THIN * min(inputs, outputs)
    if (size, stride) == (4, 2) or ((size, stride) == (7, 1) and balanced):
        return _conv_halved(x, kernel, stride)
    if stride == 1 and outputs < _THIN:
        return _conv_to_few(x, kernel)
    if stride == 1 and winograd.pays(x.shape, kernel.shape):
        return winograd.conv(x, kernel)
    return _conv_patches(x, kernel, stride)


def _conv_halved(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """With each 2×2 block as one pixel, the stride becomes 1 and the kernel half as wide, which Winograd can take."""
    size, _, inputs, _ = kernel.shape
    shifts = range(0, 2, stride)  # of the outputs that start in one block
    taps = (size + len(shifts)) // 2
    spare, sides = 2 * taps - size, [(side - size) // stride + 1 for side in x.shape[1:3]]
    moved = [jnp.pad(kernel, ((i, spare - i), (j, spare - j), (0, 0), (0, 0))) for i in shifts for j in shifts]
    blocks = space_to_depth(jnp.concatenate(moved, axis=-1).reshape(1, 2 * taps, 2 * taps, -1))
    height, width = (2 * (-(-side // len(shifts)) + taps - 1) for side in sides)
    x = jax.lax.pad(
        x,
        jnp.zeros((), x.dtype),
        [(0, a - b, 0) for a, b in zip((len(x), height, width, inputs), x.shape, strict=True)],
    )
    y = conv(space_to_depth(x), blocks.reshape(taps, taps, 4 * inputs, -1), 1)
    return depth_to_space(y)[:, : sides[0], : sides[1]] if stride == 1 else y


def _conv_patches(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Gathers each output's patch of the input, one axis at a time, and multiplies once."""
    size = len(kernel)
    for axis in (2, 1):
        span = (x.shape[axis] - size) // stride * stride + 1
        x = jnp.concatenate([jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)], axis=-1)
    # As plain matrices, or the kernel's gradient would start with a transposed copy of the output's.
    return (x.reshape(-1, x.shape[-1]) @ kernel.reshape(x.shape[-1], -1)).reshape(*x.shape[:3], -1)


def _conv_to_few(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Multiplies first, and then shifts and adds the few planes that result."""
    size, _, inputs, outputs = kernel.shape
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    taps = kernel.swapaxes(2, 3).reshape(-1, inputs)
    planes = (taps @ x.reshape(-1, inputs).T).reshape(size, size, outputs, *x.shape[:3])
    rows = [row[..., i : i + height, :] for i, row in enumerate(jnp.unstack(planes))]
    columns = [column[..., j : j + width] for j, column in enumerate(jnp.unstack(sum(rows[1:], rows[0])))]
    return sum(columns[1:], columns[0]).transpose(1, 2, 3, 0)


def conv_transpose(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Each of the output's four phases is a small convolution of the input, so no inserted zero is multiplied."""
    _, _, inputs, outputs = kernel.shape
    taps = jnp.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0))).reshape(2, 2, 2, 2, inputs, outputs)[::-1, :, ::-1]
    taps = taps.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, inputs, 4 * outputs)
    return depth_to_space(conv(jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0))), taps, 1))


def dense_convs(x: jax.Array, kernels: Sequence[jax.Array], biases: Sequence[jax.Array]) -> jax.Array:
    n, height, width, _ = x.shape
    tiles = -(-height // 4), -(-width // 4)
    # Where the image does not fill its last tiles, the rest must stay zero: it is the next layer's padding.
    inside = winograd.to_phases(jnp.ones((1, height, width, 1), x.dtype), 4, tiles) if height % 4 or width % 4 else 1
    phases = regrouped(
        winograd.to_phases(x, 4, tiles),
        kernels,
        biases,
        prepare=lambda y: winograd.transform_same(y * inside),
        multiply=lambda y, kernel: y @ winograd.transform_kernel(kernel),
        finish=lambda products: winograd.transform_back(products, 3, (n, *tiles)),
    )
    return winograd.from_phases(phases, height, width)


# Jitted, so that layers of one shape are traced and differentiated once.
FAST = Convolutions(jax.jit(conv, static_argnums=(2, 3)), jax.jit(conv_transpose), jax.jit(dense_convs))
