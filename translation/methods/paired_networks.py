"""pix2pixHD's networks, with the encoders and the noise that the paired paper adds. They take images of any size.

`regions` are (N, H, W, 2) integers: each pixel's instance, which is 0 for the background, and that instance's kind.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..layers.convolutions import leaky_relu, pad
from ..layers.modules import Compute, Conv, ConvTranspose, InstanceNorm, ResidualBlock

INSTANCES = 64  # in one training image
ENVIRONMENTS = 64  # codes that are kept to draw from
_ENVIRONMENT_NOISE = 0.2  # as a share of that on the objects' codes


class Style(NamedTuple):
    """What all layers of a network share."""

    compute: Compute
    outer_size: int = 7  # of the first and the last kernel
    normalised: bool = True
    remat: bool = False  # activations are computed again in the backward pass, in place of being kept

    def conv(self, features: int, size: int, stride: int = 1, mode: str = "reflect", before_norm: bool = False) -> Conv:
        options: dict[str, Any] = self.init | {"before_norm": before_norm}
        return Conv(self.compute.convolutions, features, size, stride, size // 2, mode, **options)

    @property
    def init(self) -> dict[str, Any]:
        """The reference's small weights need a norm after them to keep the signal alive."""
        return {} if self.normalised else {"kernel_init": nn.initializers.lecun_normal()}

    def norm(self, x: jax.Array) -> jax.Array:
        return InstanceNorm()(x) if self.normalised else x

    def stage(self, kind: str, features: int, name: str) -> "_Stage":
        return (nn.remat(_Stage) if self.remat else _Stage)(self, kind, features, name=name)


class _Stage(nn.Module):
    """A `stem`, `down`, `block` or `up`: the unit that is rematerialised."""

    style: Style
    kind: str
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        style, ops = self.style, self.style.compute.convolutions
        if self.kind == "block":
            return ResidualBlock(ops, style.normalised, **style.init)(x)
        if self.kind == "up":
            return nn.relu(style.norm(ConvTranspose(ops, self.features, before_norm=style.normalised, **style.init)(x)))
        # Zeros would show a generator that learns on crops where their rims are.
        down = 3, 2, "constant" if style.normalised else "reflect"
        shape = (style.outer_size, 1, "reflect") if self.kind == "stem" else down
        return nn.relu(style.norm(style.conv(self.features, *shape, before_norm=style.normalised)(x)))


def halved(x: jax.Array) -> jax.Array:
    """The reference's 3×3 average pool of stride 2, whose padding does not count."""

    def sums(x: jax.Array) -> jax.Array:
        x = pad(x, 1)
        x = x[:, :-2:2] + x[:, 1:-1:2] + x[:, 2::2]
        return x[:, :, :-2:2] + x[:, :, 1:-1:2] + x[:, :, 2::2]

    return sums(x) / sums(jnp.ones((1, *x.shape[1:3], 1), x.dtype))


class Hourglass(nn.Module):
    """The global generator without its last layer. Each step up is cut to the size that the step down started from."""

    style: Style
    width: int
    downsamplings: int
    blocks: int
    max_width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x, shapes = self.style.stage("stem", self.width, "stem")(x), []
        for level in range(self.downsamplings):
            shapes.append(x.shape[1:])
            x = self.style.stage("down", min(2 * x.shape[-1], self.max_width), f"down_{level}")(x)
        for number in range(self.blocks):
            x = self.style.stage("block", x.shape[-1], f"block_{number}")(x)
        for level, (height, width, features) in reversed(list(enumerate(shapes))):
            x = self.style.stage("up", features, f"up_{level}")(x)[:, :height, :width]
        return x


class CoarseToFine(nn.Module):
    """The global generator and, if it has any blocks, the local enhancer at twice its resolution."""

    coarse: Hourglass
    enhancer_blocks: int
    skip: bool  # round the enhancer, which lets a short training keep the render's detail

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        style, width = self.coarse.style, self.coarse.width
        if self.enhancer_blocks:
            fine = style.stage("stem", width // 2, "stem")(x)
            y = style.stage("down", width, "down")(fine) + self.coarse(halved(x))
            for number in range(self.enhancer_blocks):
                y = style.stage("block", width, f"block_{number}")(y)
            y = style.stage("up", width // 2, "up")(y)[:, : x.shape[1], : x.shape[2]]
            y = y + fine if self.skip else y
        else:
            y = self.coarse(x)
        return jnp.tanh(style.conv(3, style.outer_size)(y).astype(jnp.float32))


class ObjectEncoder(nn.Module):
    """A feature map of the photo, averaged over each instance. The background is left to the environment's code."""

    body: Hourglass
    features: int

    @nn.compact
    def __call__(self, photo: jax.Array, members: jax.Array) -> jax.Array:
        """`members` is (N, H, W, instances), and 1 where a pixel belongs. Returns (N, instances, features)."""
        features = jnp.tanh(self.body.style.conv(self.features, self.body.style.outer_size)(self.body(photo)))
        sums = jnp.einsum("nhwi,nhwf->nif", members, features, preferred_element_type=jnp.float32)
        return sums / jnp.maximum(members.sum((1, 2), jnp.float32), 1)[..., None]


class EnvironmentEncoder(nn.Module):
    """Lighting and phenomena, from the photo with its parts masked out. A norm would remove what it looks for."""

    compute: Compute
    width: int
    features: int

    @nn.compact
    def __call__(self, photo: jax.Array, background: jax.Array) -> jax.Array:
        x, style = photo * background, Style(self.compute, normalised=False)
        for factor in (1, 2, 4):
            x, background = leaky_relu(style.conv(self.width * factor, 3, 2, mode="constant")(x)), halved(background)
        mean = (x * background).sum((1, 2), jnp.float32) / (background.sum((1, 2), jnp.float32) + 1)
        return jnp.tanh(nn.Dense(self.features)(mean))


class PairedGenerator(nn.Module):
    """Makes the photo from the render, a code for each part, a code for the environment, and noise.

    In training the codes come from the photo. Afterwards they come from the collection `codes`: see `codebook`.
    """

    network: CoarseToFine
    objects: ObjectEncoder
    environment: EnvironmentEncoder
    kinds: int  # of region, with the background
    code_noise: float  # added in training, so that a code cannot carry more than the gist of a photo

    @property
    def stride(self) -> int:
        return 2 ** (self.network.coarse.downsamplings + 1)

    @property
    def reach(self) -> int:
        return (2 * self.network.coarse.blocks + 3) * self.stride + 4 * self.network.enhancer_blocks + 16

    def setup(self) -> None:
        self.object_codes = self.variable("codes", "of_objects", jnp.zeros, (self.kinds**2, self.objects.features))
        self.environment_codes = self.variable(
            "codes", "of_environments", jnp.zeros, (ENVIRONMENTS, self.environment.features)
        )

    def __call__(self, image: jax.Array, hints: jax.Array) -> jax.Array:
        """The channels of `hints` are the noise, each pixel's row of the object codes, and the environment's row."""
        rows = hints[..., 1:].astype(jnp.int32)
        objects, environment = self.object_codes.value[rows[..., 0]], self.environment_codes.value[rows[:, 0, 0, 1]]
        return self._generate(image, objects, environment, hints[..., :1])

    def encode(self, photo: jax.Array, regions: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The code of each instance, (N, instances, features), and that of the environment, (N, features)."""
        members, photo = self._members(regions), photo.astype(self._dtype)
        return self.objects(photo, members), self.environment(photo, (regions[..., :1] == 0).astype(self._dtype))

    def reconstruct(self, image: jax.Array, noise: jax.Array, photo: jax.Array, regions: jax.Array) -> jax.Array:
        objects, environment = self.encode(photo, regions)
        if self.code_noise:
            draws = noise.reshape(len(noise), -1)[:, 1:]
            objects += self.code_noise * jax.vmap(lambda row: jnp.resize(row, objects.shape[1:]))(draws)
            environment += _ENVIRONMENT_NOISE * self.code_noise * draws[:, -environment.shape[1] :]
        spread = jnp.einsum("nhwi,nif->nhwf", self._members(regions), objects.astype(self._dtype))
        return self._generate(image, spread, environment, chi_squared_noise(noise))

    @property
    def _dtype(self) -> Any:
        return self.environment.compute.dtype

    def _members(self, regions: jax.Array) -> jax.Array:
        return (regions[..., :1].astype(jnp.int32) == jnp.arange(1, INSTANCES)).astype(self._dtype)

    def _generate(self, image: jax.Array, objects: jax.Array, environment: jax.Array, noise: jax.Array) -> jax.Array:
        # The noisier a code, the more it is shrunk: to its best estimate, if codes had unit variance.
        objects /= 1 + self.code_noise**2
        environment /= 1 + (_ENVIRONMENT_NOISE * self.code_noise) ** 2
        tiled = jnp.broadcast_to(environment[:, None, None], (*image.shape[:3], environment.shape[-1]))
        return self.network(jnp.concatenate([x.astype(self._dtype) for x in (image, objects, tiled, noise)], axis=-1))


def chi_squared_noise(unit: Any) -> Any:
    """Unit noise, (..., H, W, 1), given a variance of 0.01 χ² for each image. Its first pixel, squared, is that χ²."""
    return unit * 0.1 * abs(unit[..., :1, :1, :])


class MultiScaleDiscriminator(nn.Module):
    """PatchGANs on a pyramid of render and photo together. Each gives its four feature maps and then its logits."""

    compute: Compute
    width: int
    scales: int

    @nn.compact
    def __call__(self, render: jax.Array, photo: jax.Array) -> list[list[jax.Array]]:
        ops, outputs = self.compute.convolutions, []
        pair = jnp.concatenate([render, photo], axis=-1).astype(self.compute.dtype)
        for _ in range(self.scales):
            maps = [leaky_relu(Conv(ops, self.width, 4, 2, padding=2)(pair))]
            for factor, stride in ((2, 2), (4, 2), (8, 1)):
                conv = Conv(ops, self.width * factor, 4, stride, padding=2, before_norm=True)
                maps.append(leaky_relu(InstanceNorm()(conv(maps[-1]))))
            outputs.append([*maps, Conv(ops, 1, 4, padding=2)(maps[-1]).astype(jnp.float32)])
            pair = halved(pair)
        return outputs
