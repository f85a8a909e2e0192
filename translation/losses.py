"""The losses, each a scalar mean. Images are NHWC in [−1, 1]."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from . import metrics

_SSIM_C1, _SSIM_C2 = 0.01**2, 0.03**2


def log_gan(logits: jax.Array, real: bool) -> jax.Array:
    """RDB-CycleGAN's equations 1 and 2. The generator takes it with `real`: the form that does not saturate."""
    return nn.softplus(-logits if real else logits).mean()


def least_squares_gan(logits: jax.Array, real: bool) -> jax.Array:
    return jnp.square(logits - float(real)).mean()


def l1(a: jax.Array, b: jax.Array) -> jax.Array:
    """The cycle-consistency loss of equation 3, and CycleGAN's identity loss."""
    return jnp.abs(a - b).mean()


def windowed_ssim(a: jax.Array, b: jax.Array) -> jax.Array:
    """The usual SSIM, over 11×11 Gaussian windows."""
    return metrics.ssim((a + 1) / 2, (b + 1) / 2).mean()


def whole_image_ssim(a: jax.Array, b: jax.Array) -> jax.Array:
    """Equations 4 to 7 as printed: one set of moments for each channel of the whole image."""
    a, b = ((x.reshape(len(x), -1, x.shape[-1]) + 1) / 2 for x in (a, b))
    mean_a, mean_b = a.mean(1), b.mean(1)
    covariance = ((a - mean_a[:, None]) * (b - mean_b[:, None])).sum(1) / (a.shape[1] - 1)
    luminance = (2 * mean_a * mean_b + _SSIM_C1) / (mean_a**2 + mean_b**2 + _SSIM_C1)
    return (luminance * (2 * covariance + _SSIM_C2) / (a.var(1, ddof=1) + b.var(1, ddof=1) + _SSIM_C2)).mean()


def anchor(translated: jax.Array, render: jax.Array) -> jax.Array:
    """L1 between 4×4 averages, which holds shapes and colours in place, and a quarter as much on finer texture."""
    n, height, width, channels = render.shape
    coarse = (translated - render).reshape(n, height // 4, 4, width // 4, 4, channels).mean((2, 4))
    return jnp.abs(coarse).mean() + l1(translated, render) / 4


def feature_matching(fake: Sequence[Sequence[jax.Array]], real: Sequence[Sequence[jax.Array]]) -> jax.Array:
    """pix2pixHD's L1 between the discriminators' features: summed over layers, and averaged over scales."""
    layers = [pair for maps in zip(fake, real, strict=True) for pair in zip(maps[0][:-1], maps[1][:-1], strict=True)]
    return jnp.asarray(sum(jnp.abs(a - b).mean(dtype=jnp.float32) for a, b in layers)) / len(fake)


def cwssim_distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """1 − CW-SSIM, on its own band and the next finer one, since parts are scored on enlarged crops."""
    return 1 - jnp.stack([metrics.cwssim((a + 1) / 2, (b + 1) / 2, levels) for levels in (3, 4)]).mean()
