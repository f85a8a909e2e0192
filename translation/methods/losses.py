"""The losses, each a scalar mean. Images are NHWC in [−1, 1]."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from .. import metrics

_SSIM_C1, _SSIM_C2 = 0.01**2, 0.03**2
_BACKGROUND_WEIGHT = 0.2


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


def l1_on_parts(a: jax.Array, b: jax.Array, parts: jax.Array) -> jax.Array:
    """`parts` is (N, H, W), and 1 on a part. The rest counts less: what has no mesh cannot be foreseen."""
    return (jnp.abs(a - b) * (_BACKGROUND_WEIGHT + parts[..., None])).mean()


def cwssim_on_parts(a: jax.Array, b: jax.Array, parts: jax.Array) -> jax.Array:
    """1 − CW-SSIM in the windows that lie on parts; elsewhere it would reward any pattern over none.

    It takes the metric's own band and the next finer one, since parts are scored on enlarged crops.
    """
    terms, rim = [], metrics.CW_WINDOW // 2
    for levels in (3, 4):
        distance = 1 - metrics.cwssim_map((a + 1) / 2, (b + 1) / 2, levels)
        cover = jax.image.resize(parts, (len(parts), *(side + 2 * rim for side in distance.shape[1:])), "linear")
        terms.append((distance * cover[:, rim:-rim, rim:-rim]).mean())
    return jnp.stack(terms).mean()
