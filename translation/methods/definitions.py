"""The ways to train a translator. A method is its networks and two pure losses; `steps` does the rest."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..layers.modules import Compute
from . import losses, paired_networks
from .networks import CycleGenerator, PatchDiscriminator, Refiner, TextureDiscriminator
from .paired_networks import Hourglass, PairedGenerator, Style

Generator = CycleGenerator | Refiner | PairedGenerator
Params = dict[str, Any]  # by the domain that the network makes or judges: `real`, and for a cycle also `source`
Images = dict[str, jax.Array]  # by domain; a batch has `source`, `real`, `noise` and, if it is paired, `regions`
Metrics = dict[str, jax.Array]

GAN_LOSSES = {"log": losses.log_gan, "least_squares": losses.least_squares_gan}
SSIMS = {"windowed": losses.windowed_ssim, "whole_image": losses.whole_image_ssim}


class Method(NamedTuple):
    generator: Generator
    init: Callable[[jax.Array], tuple[Params, Params]]
    generator_loss: Callable[[Params, Params, Images], tuple[jax.Array, tuple[Images, Metrics]]]
    discriminator_loss: Callable[[Params, Images, Images], jax.Array]
    translate: Callable[[Any, Images], Any]  # the batch's renders, as in training


def build_method(name: str, settings: Mapping[str, Any], compute: Compute) -> Method:
    methods: dict[str, Callable[..., Method]] = {"cycle": cycle, "anchored": anchored, "paired": paired}
    return methods[name](compute, **settings)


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
        def into(domain: str, *images: jax.Array) -> list[jax.Array]:
            translated: Any = generator.apply(g[domain], jnp.concatenate(images))
            return jnp.split(translated, len(images))

        # Three passes do the work of four, or of six with the identity term.
        own = {domain: [batch[domain]] if identity_weight else [] for domain in other}
        fakes: Images = {}
        cycled: Images = {}
        same: dict[str, list[jax.Array]] = {}
        fakes["real"], *same["real"] = into("real", batch["source"], *own["real"])
        fakes["source"], cycled["source"], *same["source"] = into(
            "source", batch["real"], fakes["real"], *own["source"]
        )
        (cycled["real"],) = into("real", fakes["source"])
        terms = {
            "adversarial": sum(gan(_judge(discriminator, d[k], fakes[k]), real=True) for k in other),
            "cycle": sum(losses.l1(cycled[k], batch[k]) for k in other),
        }
        if identity_weight:
            terms["identity"] = sum(losses.l1(same[k][0], batch[k]) for k in other)
        if ssim_weight:
            terms["ssim"] = sum(1 - SSIMS[ssim](cycled[k], batch[k]) for k in other)
        weights = {"adversarial": 1, "cycle": cycle_weight, "identity": identity_weight, "ssim": ssim_weight}
        return _weighted(terms, weights, fakes)

    return _unpaired(generator, discriminator, ("real", "source"), generator_loss, gan)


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

    return _unpaired(generator, discriminator, ("real",), generator_loss, gan)


def paired(
    compute: Compute,
    *,
    kinds: int,
    width: int,
    max_width: int,
    downsamplings: int,
    blocks: int,
    enhancer_blocks: int,
    skip: bool,
    outer_size: int,
    normalised: bool,
    remat: bool,
    encoder_width: int,
    encoder_downsamplings: int,
    environment_features: int,
    code_noise: float,
    discriminator_width: int,
    discriminators: int,
    matching_weight: float,
    l1_weight: float,
    cwssim_weight: float,
) -> Method:
    """pix2pixHD. `kinds` comes from the data: the classes, or the colours, and the background."""
    style = Style(compute, outer_size, normalised, remat)
    # Normalised, the object encoder is blind to the light, which leaves that to the environment's.
    encoder = Hourglass(style._replace(normalised=True), encoder_width, encoder_downsamplings, 0, max_width)
    generator = PairedGenerator(
        paired_networks.CoarseToFine(Hourglass(style, width, downsamplings, blocks, max_width), enhancer_blocks, skip),
        paired_networks.ObjectEncoder(encoder, max(kinds - 1, 1)),
        paired_networks.EnvironmentEncoder(compute, encoder_width, environment_features),
        kinds,
        code_noise,
    )
    discriminator = paired_networks.MultiScaleDiscriminator(compute, discriminator_width, discriminators)
    judge: Any = discriminator.apply

    def init(key: jax.Array) -> tuple[Params, Params]:
        image, keys = jnp.zeros((1, 32, 32, 3)), jax.random.split(key)
        g = generator.init(keys[0], image, image[..., :1], image, image[..., :2].astype(int), method="reconstruct")
        return {"real": g}, {"real": discriminator.init(keys[1], image, image)}

    def translate(g: Any, batch: Images) -> Any:
        return generator.apply(g, *(batch[k] for k in ("source", "noise", "real", "regions")), method="reconstruct")

    def gan(outputs: list[list[jax.Array]], real: bool) -> jax.Array:
        return jnp.asarray(sum(losses.least_squares_gan(maps[-1], real) for maps in outputs))

    def generator_loss(g: Params, d: Params, batch: Images) -> tuple[jax.Array, tuple[Images, Metrics]]:
        fake = translate(g["real"], batch)
        on_fake, on_real = (judge(d["real"], batch["source"], photo) for photo in (fake, batch["real"]))
        terms = {"adversarial": gan(on_fake, real=True), "matching": losses.feature_matching(on_fake, on_real)}
        parts = (batch["regions"][..., 0] > 0).astype(jnp.float32)
        if l1_weight:
            terms["l1"] = losses.l1_on_parts(fake, batch["real"], parts)
        if cwssim_weight:
            terms["cwssim_distance"] = losses.cwssim_on_parts(fake, batch["real"], parts)
        weights = {"adversarial": 1, "matching": matching_weight, "l1": l1_weight, "cwssim_distance": cwssim_weight}
        return _weighted(terms, weights, {"real": fake})

    def discriminator_loss(d: Params, batch: Images, fakes: Images) -> jax.Array:
        on_fake, on_real = (judge(d["real"], batch["source"], images["real"]) for images in (fakes, batch))
        return (gan(on_fake, real=False) + gan(on_real, real=True)) / 2

    return Method(generator, init, generator_loss, discriminator_loss, translate)


def _judge(discriminator: PatchDiscriminator | TextureDiscriminator, params: Any, images: jax.Array) -> Any:
    return discriminator.apply(params, images)


def _weighted(
    terms: Mapping[str, Any], weights: Mapping[str, float], fakes: Images
) -> tuple[jax.Array, tuple[Images, Metrics]]:
    return jnp.asarray(sum(weights[name] * term for name, term in terms.items())), (fakes, dict(terms))


def _unpaired(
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

    return Method(
        generator,
        init,
        generator_loss,
        discriminator_loss,
        lambda g, batch: generator.apply(g, batch["source"], batch["noise"]),
    )
