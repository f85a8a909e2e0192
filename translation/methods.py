"""The ways to train a translator. A method is its networks and two pure losses; `steps` does the rest."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from . import losses
from .layers import Compute
from .networks import CycleGenerator, Generator, PatchDiscriminator, Refiner, TextureDiscriminator

Params = dict[str, Any]  # by the domain that the network makes or judges: `real`, and for a cycle also `source`
Images = dict[str, jax.Array]  # by domain; a batch has `source`, `real` and `noise`
Metrics = dict[str, jax.Array]

GAN_LOSSES = {"log": losses.log_gan, "least_squares": losses.least_squares_gan}
SSIMS = {"windowed": losses.windowed_ssim, "whole_image": losses.whole_image_ssim}


class Method(NamedTuple):
    generator: Generator
    init: Callable[[jax.Array], tuple[Params, Params]]
    generator_loss: Callable[[Params, Params, Images], tuple[jax.Array, tuple[Images, Metrics]]]
    discriminator_loss: Callable[[Params, Images, Images], jax.Array]


def build_method(name: str, settings: Mapping[str, Any], compute: Compute) -> Method:
    return cycle(compute, **settings) if name == "cycle" else anchored(compute, **settings)


def cycle(
    compute: Compute,
    *,
    width: int,
    dense: bool,
    dense_blocks: int,
    residual_blocks: int,
    growth: int,
    discriminator_width: int,
    gan_loss: str,
    cycle_weight: float,
    identity_weight: float,
    ssim_weight: float,
    ssim: str,
) -> Method:
    """CycleGAN and RDB-CycleGAN (equation 9), which differ only in these settings."""
    generator = CycleGenerator(compute, width, dense_blocks if dense else residual_blocks, dense, growth)
    discriminator, gan = PatchDiscriminator(compute, discriminator_width), GAN_LOSSES[gan_loss]
    other = {"real": "source", "source": "real"}

    def generator_loss(g: Params, d: Params, batch: Images) -> tuple[jax.Array, tuple[Images, Metrics]]:
        def into(domain: str, images: jax.Array) -> Any:
            return generator.apply(g[domain], images)

        fakes = {domain: into(domain, batch[other[domain]]) for domain in other}
        cycled = {domain: into(domain, fakes[other[domain]]) for domain in other}
        terms = {
            "adversarial": sum(gan(_judge(discriminator, d[k], fakes[k]), real=True) for k in other),
            "cycle": sum(losses.l1(cycled[k], batch[k]) for k in other),
        }
        if identity_weight:
            terms["identity"] = sum(losses.l1(into(k, batch[k]), batch[k]) for k in other)
        if ssim_weight:
            terms["ssim"] = sum(1 - SSIMS[ssim](cycled[k], batch[k]) for k in other)
        weights = {"adversarial": 1, "cycle": cycle_weight, "identity": identity_weight, "ssim": ssim_weight}
        return _weighted(terms, weights, fakes)

    return _method(generator, discriminator, ("real", "source"), generator_loss, gan)


def anchored(
    compute: Compute, *, width: int, dense_blocks: int, growth: int, discriminator_width: int, anchor_weight: float
) -> Method:
    """One direction and no cycle: the anchor keeps the render's structure, at a quarter of the generator passes."""
    generator = Refiner(compute, width, dense_blocks, growth)
    discriminator, gan = TextureDiscriminator(compute, discriminator_width), losses.least_squares_gan

    def generator_loss(g: Params, d: Params, batch: Images) -> tuple[jax.Array, tuple[Images, Metrics]]:
        fake: Any = generator.apply(g["real"], batch["source"], batch["noise"])
        terms = {
            "adversarial": gan(_judge(discriminator, d["real"], fake), real=True),
            "anchor": losses.anchor(fake, batch["source"]),
        }
        return _weighted(terms, {"adversarial": 1, "anchor": anchor_weight}, {"real": fake})

    return _method(generator, discriminator, ("real",), generator_loss, gan)


def _judge(discriminator: PatchDiscriminator | TextureDiscriminator, params: Any, images: jax.Array) -> Any:
    return discriminator.apply(params, images)


def _weighted(
    terms: Mapping[str, Any], weights: Mapping[str, float], fakes: Images
) -> tuple[jax.Array, tuple[Images, Metrics]]:
    return jnp.asarray(sum(weights[name] * term for name, term in terms.items())), (fakes, dict(terms))


def _method(
    generator: Generator,
    discriminator: PatchDiscriminator | TextureDiscriminator,
    domains: tuple[str, ...],
    generator_loss: Callable[[Params, Params, Images], tuple[jax.Array, tuple[Images, Metrics]]],
    gan: Callable[[jax.Array, bool], jax.Array],
) -> Method:
    def init(key: jax.Array) -> tuple[Params, Params]:
        image, noise = jnp.zeros((1, 32, 32, 3)), jnp.zeros((1, 32, 32, 1))
        keys = dict(zip(domains, jax.random.split(key, (len(domains), 2)), strict=True))
        g = {domain: generator.init(pair[0], image, noise) for domain, pair in keys.items()}
        return g, {domain: discriminator.init(pair[1], image) for domain, pair in keys.items()}

    def discriminator_loss(d: Params, batch: Images, fakes: Images) -> jax.Array:
        # The fakes get a pass of their own, which XLA then shares with the one in the generator's loss.
        cases = [(k, images[k], real) for k in domains for images, real in ((batch, True), (fakes, False))]
        return jnp.asarray(sum(gan(_judge(discriminator, d[k], images), real) for k, images, real in cases)) / 2

    return Method(generator, init, generator_loss, discriminator_loss)
