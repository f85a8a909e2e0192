import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cad2real.launch import load_config
from cad2real.translation import build_method
from cad2real.translation.layers.modules import Compute, spectral_norm
from cad2real.translation.methods import losses
from cad2real.translation.methods.networks import PatchDiscriminator


def method_of(config, compute=Compute()):  # noqa: B008
    return build_method(config.method, config.model.to_dict(), compute)


@pytest.mark.parametrize(("recipe", "millions"), [("rdb_cyclegan", 6.93), ("cyclegan", 11.38)])
def test_the_papers_networks_have_their_number_of_weights(recipe, millions):
    g, d = jax.eval_shape(method_of(load_config(recipe)).init, jax.random.key(0))
    counts = [round(sum(leaf.size for leaf in jax.tree.leaves(net["real"])) / 1e6, 2) for net in (g, d)]
    assert counts == [millions, 2.76]


def test_the_patch_discriminator_gives_30_by_30_at_256_px():
    image = jnp.zeros((1, 256, 256, 3))
    logits, _ = jax.eval_shape(PatchDiscriminator(Compute(), 8).init_with_output, jax.random.key(0), image)
    assert logits.shape == (1, 30, 30, 1)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("ssim_weight", [0.0, 0.2])
def test_the_two_ablation_switches_are_independent(tiny, dense, ssim_weight):
    method = method_of(tiny("rdb_cyclegan", model__dense=dense, model__ssim_weight=ssim_weight))
    g, d = jax.eval_shape(method.init, jax.random.key(0))
    batch = dict.fromkeys(("source", "real"), jnp.zeros((1, 32, 32, 3)))
    _, (_, terms) = jax.eval_shape(method.generator_loss, g, d, batch)
    assert ("DenseBlock_0" in g["real"]["params"], "ssim" in terms, "identity" in terms) == (
        dense,
        bool(ssim_weight),
        False,
    )


@pytest.mark.parametrize("recipe", ["default", "rdb_cyclegan"])
def test_bfloat16_keeps_float32_weights_and_nearly_the_same_loss(tiny, recipe):
    exact, half = (method_of(tiny(recipe), Compute(dtype=dtype)) for dtype in (jnp.float32, jnp.bfloat16))
    g, d = jax.jit(half.init)(jax.random.key(0))
    images = np.random.default_rng(0).uniform(-1, 1, (2, 2, 32, 32, 3)).astype(np.float32)
    batch = {"source": images[0], "real": images[1], "noise": images[0, ..., :1]}
    gradients = jax.eval_shape(jax.grad(half.generator_loss, has_aux=True), g, d, batch)[0]
    assert {leaf.dtype for leaf in jax.tree.leaves((g, d, gradients))} == {np.dtype("float32")}
    rounded, true = (float(jax.jit(method.generator_loss)(g, d, batch)[0]) for method in (half, exact))
    assert 0 < abs(rounded / true - 1) < 0.02


def test_whole_image_ssim_is_the_papers_formula():
    a, b = np.random.default_rng(0).uniform(0, 1, (2, 1, 9, 9, 1)).astype(np.float32)
    (var_a, covariance), (_, var_b) = np.cov(a.ravel(), (a * b).ravel())
    means = (2 * a.mean() * (a * b).mean() + 1e-4) / (a.mean() ** 2 + (a * b).mean() ** 2 + 1e-4)
    expected = means * (2 * covariance + 9e-4) / (var_a + var_b + 9e-4)
    assert float(losses.whole_image_ssim(2 * a - 1, 2 * a * b - 1)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("ssim", [losses.windowed_ssim, losses.whole_image_ssim])
def test_ssim_has_finite_gradients_on_flat_images(ssim):
    flat = -jnp.ones((1, 16, 16, 3))
    value, gradient = jax.jit(jax.value_and_grad(ssim))(flat, flat)
    assert float(value) == pytest.approx(1, abs=1e-3)
    assert np.isfinite(gradient).all()


def test_spectral_norm_is_near_the_largest_singular_value():
    kernel = np.random.default_rng(0).standard_normal((4, 4, 8, 16), np.float32)
    assert float(spectral_norm(kernel)) == pytest.approx(np.linalg.norm(kernel.reshape(-1, 16), 2), rel=0.1)
