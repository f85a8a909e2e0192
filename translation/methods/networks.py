"""Generators and discriminators. Images are NHWC float32 in [−1, 1].

A generator takes an image, whose sides are multiples of 4, and one channel of unit noise. Its `reach` is how many
pixels away an input can still change an output, which tells inference how far tiles must overlap, and tiles must
start at multiples of its `stride`.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..layers.convolutions import depth_to_space, leaky_relu, pad, space_to_depth
from ..layers.modules import Compute, Conv, ConvTranspose, DenseBlock, InstanceNorm, ResidualBlock

_DETAIL_GAIN = 6


class CycleGenerator(nn.Module):
    """CycleGAN's generator, or with `dense` RDB-CycleGAN's. It ignores the noise."""

    compute: Compute
    width: int
    blocks: int
    dense: bool
    growth: int

    stride = 4

    @property
    def reach(self) -> int:
        return 16 + 4 * self.blocks * (5 if self.dense else 2)

    @nn.compact
    def __call__(self, image: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        ops, x = self.compute.convolutions, image.astype(self.compute.dtype)
        x = nn.relu(InstanceNorm()(Conv(ops, self.width, 7, padding=3, mode="reflect", before_norm=True)(x)))
        for factor in (2, 4):
            x = nn.relu(InstanceNorm()(Conv(ops, self.width * factor, stride=2, before_norm=True)(x)))
        for _ in range(self.blocks):
            x = DenseBlock(ops, self.growth)(x) if self.dense else ResidualBlock(ops)(x)
        for factor in (2, 1):
            x = nn.relu(InstanceNorm()(ConvTranspose(ops, self.width * factor, before_norm=True)(x)))
        return jnp.tanh(Conv(ops, 3, 7, padding=3, mode="reflect")(x).astype(jnp.float32))


class PatchDiscriminator(nn.Module):
    """The 70×70 PatchGAN: one logit for each patch."""

    compute: Compute
    width: int

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        ops = self.compute.convolutions
        x = leaky_relu(Conv(ops, self.width, 4, stride=2)(image.astype(self.compute.dtype)))
        for factor, stride in ((2, 2), (4, 2), (8, 1)):
            x = leaky_relu(InstanceNorm()(Conv(ops, self.width * factor, 4, stride, before_norm=True)(x)))
        return Conv(ops, 1, 4)(x).astype(jnp.float32)


class Refiner(nn.Module):
    """Dense blocks at half resolution that add a correction to the render. It starts close to the identity.

    With no normalisation, a pixel depends on its neighbourhood alone.
    """

    compute: Compute
    width: int
    blocks: int
    growth: int

    stride = 4

    @property
    def reach(self) -> int:
        return 2 * (5 * self.blocks + 3)

    @nn.compact
    def __call__(self, image: jax.Array, noise: jax.Array) -> jax.Array:
        ops = self.compute.convolutions
        x = space_to_depth(jnp.concatenate([image, noise], axis=-1).astype(self.compute.dtype))
        x = leaky_relu(Conv(ops, self.width, mode="edge", kernel_init=nn.initializers.lecun_normal())(x))
        for _ in range(self.blocks):
            x = DenseBlock(ops, self.growth)(x)
        correction = Conv(ops, 12, mode="edge", kernel_init=nn.initializers.normal(1e-3))(x)
        return image + _blurred(depth_to_space(correction).astype(jnp.float32))


def _blurred(x: jax.Array) -> jax.Array:
    """A [1, 2, 1] blur. It cancels the two-pixel pattern that depth-to-space makes."""
    x = pad(x, 1, "edge")
    x = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
    return (x[:, :, :-2] + 2 * x[:, :, 1:-1] + x[:, :, 2:]) / 16


class TextureDiscriminator(nn.Module):
    """Sees 40 pixels at a time: enough to judge a camera and a finish, too little to judge what lies where."""

    compute: Compute
    width: int

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        # Spectral normalisation bounds its gain, so faint grain and stripes must be magnified for it to notice them.
        ops, x = (
            self.compute.convolutions,
            (image + _DETAIL_GAIN * (image - _blurred(image))).astype(self.compute.dtype),
        )
        for factor in (1, 2, 4):
            x = leaky_relu(Conv(ops, self.width * factor, 4, stride=2, spectral=True)(x))
        return Conv(ops, 1)(x).astype(jnp.float32)
