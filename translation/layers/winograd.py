"""Winograd's minimal filtering (Lavin and Gray, 2016), arranged so that every step is one matrix product.

A 6×6 tile of the input and an r×r kernel give an m×m tile of the output, where m = 7 − r, from 36 multiplications in
place of m²r². Images are held as *phases*, (m, m, N, H/m, W/m, C): element [i, j] is pixel (i, j) of every tile.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

TILE = 6
_STORING = 24  # multiplications that take as long as writing a value and reading it back
_POINTS = np.array([0, 1, -1, 0.5, -2])  # these round less in float32 than the usual 0, ±1, ±2


def _evaluation(terms: int) -> np.ndarray:
    """Takes a polynomial's coefficients to its values at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


@functools.cache
def _matrices(r: int) -> tuple[np.ndarray, ...]:
    """The input, kernel and output transforms Bᵀ, G and Aᵀ, each for both axes at once."""
    transforms = np.linalg.inv(_evaluation(TILE)).T, _evaluation(r), _evaluation(TILE + 1 - r).T
    return tuple(np.kron(matrix, matrix) for matrix in transforms)


def _transform(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    return jnp.asarray(matrix, x.dtype) @ x.reshape(matrix.shape[1], -1)


def to_phases(x: jax.Array, m: int, tiles: tuple[int, int]) -> jax.Array:
    n, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, tiles[0] * m - height), (0, tiles[1] * m - width), (0, 0)))
    return x.reshape(n, tiles[0], m, tiles[1], m, channels).transpose(2, 4, 0, 1, 3, 5)


def from_phases(x: jax.Array, height: int, width: int) -> jax.Array:
    m, _, n, rows, columns, channels = x.shape
    return x.transpose(2, 3, 0, 4, 1, 5).reshape(n, rows * m, columns * m, channels)[:, :height, :width]


def _shifted(x: jax.Array, axis: int, by: int) -> jax.Array:
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [(by, -by, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)])


def transform_same(x: jax.Array) -> jax.Array:
    """Phases to (36, tiles, C), for a 3×3 kernel with zero padding."""
    x = jnp.concatenate([_shifted(x[3:], 3, 1), x, _shifted(x[:1], 3, -1)], axis=0)
    x = jnp.concatenate([_shifted(x[:, 3:], 4, 1), x, _shifted(x[:, :1], 4, -1)], axis=1)
    return _transform(_matrices(3)[0], x).reshape(TILE**2, -1, x.shape[-1])


def transform_kernel(kernel: jax.Array) -> jax.Array:
    """HWIO to (36, I, O)."""
    return _transform(_matrices(len(kernel))[1], kernel).reshape(TILE**2, *kernel.shape[2:])


def transform_back(products: jax.Array, r: int, grid: tuple[int, ...]) -> jax.Array:
    """(36, tiles, C) to phases, where `grid` is (N, H/m, W/m)."""
    m = TILE + 1 - r
    return _transform(_matrices(r)[2], products).reshape(m, m, *grid, products.shape[-1])


def pays(image: tuple[int, ...], kernel: tuple[int, ...]) -> bool:
    """Whether `conv` should beat gathering patches: in multiplications, with a price on each value that is stored."""
    (n, height, width, inputs), (r, _, _, outputs) = image, kernel
    if not 2 <= r <= 4:
        return False
    m, height, width = TILE + 1 - r, height - r + 1, width - r + 1
    a_tile = inputs * outputs + (TILE**2 + _STORING) * inputs + (m**2 + _STORING) * outputs
    ours = TILE**2 * (n * -(-height // m) * -(-width // m) * a_tile + (r**2 + _STORING) * inputs * outputs)
    return ours < n * height * width * r**2 * inputs * (outputs + _STORING)


def conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Stride 1 and no padding, for kernels of 2×2 to 4×4."""
    r = len(kernel)
    m, height, width = TILE + 1 - r, x.shape[1] - r + 1, x.shape[2] - r + 1
    rows, columns = -(-height // m), -(-width // m)
    tiles = to_phases(x, m, (rows + 1, columns + 1))
    tiles = jnp.concatenate([tiles[:, :, :, :-1], tiles[: r - 1, :, :, 1:]], axis=0)
    tiles = jnp.concatenate([tiles[:, :, :, :, :-1], tiles[:, : r - 1, :, :, 1:]], axis=1)
    products = _transform(_matrices(r)[0], tiles).reshape(TILE**2, -1, x.shape[-1]) @ transform_kernel(kernel)
    return from_phases(transform_back(products, r, (len(x), rows, columns)), height, width)
