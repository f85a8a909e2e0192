"""Instance normalisation that reads its input twice in each direction, and keeps no float32 copy of it."""

import jax
import jax.numpy as jnp

_EPSILON = 1e-5

Moments = tuple[jax.Array, jax.Array]  # the mean and the variance of each image's channels, in float32


def _mean(x: jax.Array) -> jax.Array:
    return x.mean((1, 2), keepdims=True)


def moments_of(x: jax.Array) -> Moments:
    """In one pass. It measures from the middle pixel, or the variance of a flat image would be lost to rounding."""
    origin = x[:, None, None, x.shape[1] // 2, x.shape[2] // 2].astype(jnp.float32)
    offsets = x.astype(jnp.float32) - origin
    mean = _mean(offsets)
    return origin + mean, jnp.maximum(_mean(offsets * offsets) - mean * mean, 0)


def standardised(x: jax.Array, moments: Moments) -> jax.Array:
    return ((x.astype(jnp.float32) - moments[0]) * jax.lax.rsqrt(moments[1] + _EPSILON)).astype(x.dtype)


@jax.custom_vjp
def instance_norm(x: jax.Array) -> jax.Array:
    return _forward(x)[0]


def _forward(x: jax.Array) -> tuple[jax.Array, tuple[jax.Array, Moments]]:
    moments = moments_of(x)
    return standardised(x, moments), (x, moments)


def _backward(kept: tuple[jax.Array, Moments], cotangent: jax.Array) -> tuple[jax.Array]:
    x, moments = kept
    y, pull = standardised(x.astype(jnp.float32), moments), cotangent.astype(jnp.float32)
    gradient = (pull - _mean(pull) - y * _mean(pull * y)) * jax.lax.rsqrt(moments[1] + _EPSILON)
    return (gradient.astype(x.dtype),)


instance_norm.defvjp(_forward, _backward)
