"""Image metrics. Pairs are NHWC, either uint8 or floats in [0, 1], and each pair gets one value."""

import functools
from collections.abc import Callable

import dm_pix
import jax
import jax.numpy as jnp
import numpy as np

from .layers.convolutions import pad

SSIM_WINDOW, CW_WINDOW = 11, 7
CWSSIM_MIN_SIDE = 56  # the coarsest band must hold one window
MAX_PSNR = 100.0  # stands for infinity, which JSON lacks

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_GAUSSIAN = np.exp(-0.5 * ((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / 1.5) ** 2)
_ORIENTATIONS = 8
_FLAT = 1e-6  # in squared grey levels. With it two flat regions are alike, where they would give 0/0
_exact = functools.partial(jnp.einsum, precision="highest")


def _to_unit(images: jax.Array) -> jax.Array:
    return images.astype(jnp.float32) / 255 if images.dtype == jnp.uint8 else images


@jax.custom_vjp
def _gaussian_window(x: jax.Array) -> jax.Array:
    """dm-pix's own window, as sums of shifted copies. On a CPU that is many times faster than its convolution."""
    n, _, _, channels = x.shape
    down = _unfused(functools.partial(_smoothed, axis=1, step=1), x.reshape(*x.shape[:2], -1))
    across = _unfused(functools.partial(_smoothed, axis=2, step=channels), down)
    return across.reshape(n, across.shape[1], -1, channels)


def _smoothed(x: jax.Array, axis: int, step: int) -> jax.Array:
    span, weights = x.shape[axis] - step * (SSIM_WINDOW - 1), (_GAUSSIAN / _GAUSSIAN.sum()).tolist()
    terms = [weight * jax.lax.slice_in_dim(x, i * step, i * step + span, axis=axis) for i, weight in enumerate(weights)]
    return sum(terms[1:], terms[0])


def _unfused(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """Or XLA would compute `x` anew for each shifted copy. On a CPU it fuses across a barrier, but not a branch."""
    return jax.lax.platform_dependent(
        x,
        cpu=lambda x: jax.lax.cond(x[0, 0, 0] > 0, function, function, x),
        default=lambda x: function(jax.lax.optimization_barrier(x)),
    )


def _window_transposed(_: None, cotangent: jax.Array) -> tuple[jax.Array]:
    """The window is symmetric, so it is its own transpose. XLA's would be a slow sum of 22 padded copies."""
    return (_gaussian_window(pad(cotangent, SSIM_WINDOW - 1)),)


_gaussian_window.defvjp(lambda x: (_gaussian_window(x), None), _window_transposed)


@jax.jit
def ssim(a: jax.Array, b: jax.Array) -> jax.Array:
    """Over 11×11 Gaussian windows, averaged over the colours."""
    return jnp.asarray(dm_pix.ssim(_to_unit(a), _to_unit(b), filter_fn=_gaussian_window))


@jax.jit
def psnr(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where((a == b).all((1, 2, 3)), MAX_PSNR, jnp.minimum(dm_pix.psnr(_to_unit(a), _to_unit(b)), MAX_PSNR))


@jax.jit
def cwssim(a: jax.Array, b: jax.Array) -> jax.Array:
    """Complex-wavelet SSIM (Sampat et al., 2009), on the coarsest band of a steerable pyramid.

    The grey of uint8 images is rounded, as in the original code. That of floats is not, so it can be differentiated.
    """
    similarity = cwssim_map(a, b, levels=4)
    rows, columns = (np.arange(n) - (n - 1) / 2 for n in similarity.shape[1:])
    weights = np.exp(-(rows[:, None] ** 2 + columns**2) / (2 * ((len(rows) + CW_WINDOW - 1) / 4) ** 2))
    return (similarity * (weights / weights.sum()).astype(np.float32)).sum((1, 2))


def cwssim_map(a: jax.Array, b: jax.Array, levels: int) -> jax.Array:
    """(N, h, w): the similarity in each window of the band, averaged over the orientations."""
    one, other = (_coarsest_band(_grey(x), levels) for x in (a, b))
    shared = _window_sums(one * other.conj())
    energy = _window_sums(one.real**2 + one.imag**2 + other.real**2 + other.imag**2)
    return (2 * jnp.sqrt(shared.real**2 + shared.imag**2 + _FLAT**2 / 4) / (energy + _FLAT)).mean(axis=1)


def _grey(images: jax.Array) -> jax.Array:
    grey = sum(float(weight) * images[..., i].astype(jnp.float32) for i, weight in enumerate(_LUMA))
    grey = jnp.round(grey) if images.dtype == jnp.uint8 else 255 * jnp.asarray(grey)
    return grey - grey[:, :1, :1]  # so that a flat image is exactly zero


def _coarsest_band(grey: jax.Array, levels: int) -> jax.Array:
    """(N, orientations, h, w). Only the few lowest frequencies are needed, so two thin products replace the FFT."""
    _, height, width = grey.shape
    kept = [-(-side // 2 ** (levels - 1)) for side in (height, width)]
    down, across = (np.arange(n) - n // 2 for n in kept)
    waves = _waves(down, height)
    halves = _exact("kh,nhw->nkw", np.concatenate([waves.real, waves.imag]), grey)
    spectrum = _exact("nkw,lw->nkl", jax.lax.complex(*jnp.split(halves, 2, axis=1)), _waves(across, width))
    y, x = 2 * down[:, None] / height, 2 * across / width
    octave = np.log2(np.maximum(np.hypot(y, x), 1e-9)) + levels
    turns = np.arctan2(y, x) - np.pi * np.arange(_ORIENTATIONS)[:, None, None] / _ORIENTATIONS
    masks = np.cos(np.pi * octave / 2) * (abs(octave) < 1) * np.maximum(np.cos(turns), 0) ** (_ORIENTATIONS - 1)
    bands = _exact("nokl,kh->nohl", spectrum[:, None] * masks.astype(np.complex64), _waves(down, kept[0]).conj())
    return _exact("nohl,lw->nohw", bands, _waves(across, kept[1]).conj() * np.float32(kept[0] * kept[1]))


def _waves(frequencies: np.ndarray, length: int) -> np.ndarray:
    return (np.exp(-2j * np.pi * np.outer(frequencies, np.arange(length)) / length) / length).astype(np.complex64)


def _window_sums(x: jax.Array) -> jax.Array:
    for axis in (-2, -1):
        span = x.shape[axis] - CW_WINDOW + 1
        x = functools.reduce(jnp.add, [jax.lax.slice_in_dim(x, i, i + span, axis=axis) for i in range(CW_WINDOW)])
    return x


@jax.jit
def fid(a: jax.Array, b: jax.Array) -> jax.Array:
    """The Fréchet distance between two sets of features, (n, d) and (m, d).

    With covariances RᵀR and SᵀS, the eigenvalues of the root of their product are the singular values of RSᵀ, which
    are real however few the images.
    """
    with jax.default_matmul_precision("highest"):
        r, s = (jnp.linalg.qr((x - x.mean(axis=0)) / (len(x) - 1) ** 0.5, mode="r") for x in (a, b))
        shared = jnp.linalg.svd(r @ s.T, compute_uv=False).sum()
    return jnp.maximum(jnp.square(a.mean(axis=0) - b.mean(axis=0)).sum() + (r**2).sum() + (s**2).sum() - 2 * shared, 0)


@jax.jit
def kid(a: jax.Array, b: jax.Array) -> jax.Array:
    """The unbiased squared MMD with a cubic kernel, over all pairs. It can be slightly below zero."""

    def kernel(products: jax.Array) -> jax.Array:
        return (products / a.shape[1] + 1) ** 3 - 1

    def total(x: jax.Array, y: jax.Array) -> jax.Array:
        return jax.lax.map(lambda row: kernel(_exact("md,d->m", y, row)).sum(), x, batch_size=256).sum()

    within = [(total(x, x) - kernel((x * x).sum(axis=1)).sum()) / (len(x) * (len(x) - 1.0)) for x in (a, b)]
    return within[0] + within[1] - 2 * total(a, b) / float(len(a) * len(b))
