"""The layers that the networks share. Weights are float32; a layer computes in the dtype of its input."""

from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp

from . import norms
from .convolutions import PLAIN, Convolutions, pad
from .fast_convolutions import FAST
from .gpu_convolutions import ON_A_GPU

_REFERENCE_INIT = nn.initializers.normal(0.02)
_DENSE_INIT = nn.initializers.variance_scaling(2 * 0.1**2, "fan_in", "normal")  # ESRGAN: a tenth of He's
_RESIDUAL_SCALE = 0.2
POWER_ITERATIONS = 5


class Compute(NamedTuple):
    """How the networks are evaluated. It changes their speed, and not their weights."""

    convolutions: Convolutions = PLAIN
    dtype: Any = jnp.float32


def choose_compute(mode: str = "auto") -> Compute:
    """`plain` is XLA's convolutions in float32. `auto` is what is fastest on the device."""
    if mode == "plain":
        return Compute()
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return Compute(FAST)  # Winograd's transforms would magnify bfloat16's rounding too much
    before_ampere = str(getattr(device, "compute_capability", "")).split(".")[0] in ("5", "6", "7")
    return Compute(ON_A_GPU, jnp.float32 if before_ampere else jnp.bfloat16)


class Conv(nn.Module):
    ops: Convolutions
    features: int
    size: int = 3
    stride: int = 1
    padding: int = 1
    mode: str = "constant"
    spectral: bool = False
    kernel_init: nn.initializers.Initializer = _REFERENCE_INIT
    before_norm: bool = False  # which would cancel the bias, so that is stored and not added

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", self.kernel_init, (self.size, self.size, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        kernel = (kernel / spectral_norm(kernel) if self.spectral else kernel).astype(x.dtype)
        zeros = self.padding if self.mode == "constant" else 0
        y = self.ops.conv(pad(x, self.padding - zeros, self.mode), kernel, self.stride, zeros)
        return y if self.before_norm else y + bias.astype(x.dtype)


class ConvTranspose(nn.Module):
    ops: Convolutions
    features: int
    kernel_init: nn.initializers.Initializer = _REFERENCE_INIT
    before_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", self.kernel_init, (3, 3, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        y = self.ops.conv_transpose(x, kernel.astype(x.dtype))
        return y if self.before_norm else y + bias.astype(x.dtype)


def spectral_norm(kernel: jax.Array) -> jax.Array:
    """The largest singular value, by power iteration from a fixed start, so that there is no state to carry."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    gram, vector = jax.lax.stop_gradient(matrix.T @ matrix), jnp.ones(matrix.shape[1])
    for _ in range(POWER_ITERATIONS):
        vector = gram @ vector
        vector /= jnp.linalg.norm(vector)
    return jnp.linalg.norm(matrix @ vector)


class InstanceNorm(nn.Module):
    """Without scale or bias. Given a `moments` collection, it uses those moments in place of the image's own."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.has_variable("moments", "of_image"):
            return norms.standardised(x, cast(norms.Moments, self.get_variable("moments", "of_image")))
        if self.is_mutable_collection("moments") and not self.is_initializing():
            self.put_variable("moments", "of_image", norms.moments_of(x))
        return norms.instance_norm(x)


class ResidualBlock(nn.Module):
    ops: Convolutions
    normalised: bool = True
    kernel_init: nn.initializers.Initializer = _REFERENCE_INIT

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def layer(x: jax.Array) -> jax.Array:
            x = Conv(self.ops, x.shape[-1], mode="reflect", kernel_init=self.kernel_init, before_norm=self.normalised)(
                x
            )
            return InstanceNorm()(x) if self.normalised else x

        return x + layer(nn.relu(layer(x)))


class DenseBlock(nn.Module):
    """The residual dense block: four thin convolutions and a fifth back to the input's width, with no normalisation."""

    ops: Convolutions
    growth: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        channels, kernels, biases = x.shape[-1], [], []
        for i, features in enumerate([self.growth] * 4 + [channels]):
            shape = (3, 3, channels + i * self.growth, features)
            kernels.append(self.param(f"kernel_{i}", _DENSE_INIT, shape).astype(x.dtype))
            biases.append(self.param(f"bias_{i}", nn.initializers.zeros, (features,)).astype(x.dtype))
        return x + _RESIDUAL_SCALE * self.ops.dense_convs(x, kernels, biases)
