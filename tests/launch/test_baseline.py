"""With the same weights, the PyTorch baseline and our fast path give the same losses and gradients."""

import jax
import numpy as np
import pytest
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation.devices import BatchAxis
from cad2real.translation.steps import to_inputs

torch = pytest.importorskip("torch")


def convolutions(network):
    return [m for m in network.modules() if isinstance(m, torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear)]


def flax_layers(params):
    """Kernels and biases in the order of creation, which a tree that has not been through `jit` keeps."""
    if any(isinstance(value, dict) for value in params.values()):
        return [layer for child in params.values() for layer in flax_layers(child)]
    return list(zip(list(params.values())[::2], list(params.values())[1::2], strict=True))


def ordered_like(template, tree):
    return {k: ordered_like(v, tree[k]) for k, v in template.items()} if isinstance(template, dict) else tree


def as_torch(layer, kernel, bias):
    """Flax's depth runs over row, column and channel; PixelShuffle's over channel, row and column."""
    from cad2real.launch.benchmarks.torch_networks import EdgePaddedConv

    kernel, bias = np.array(kernel), np.array(bias)
    if kernel.ndim == 2:
        return kernel.T.copy(), bias
    if isinstance(layer, EdgePaddedConv) and layer.in_channels == 16:
        kernel = kernel[:, :, np.arange(16).reshape(4, 4).T.ravel()]
    elif isinstance(layer, EdgePaddedConv):
        order = np.arange(12).reshape(4, 3).T.ravel()
        kernel, bias = kernel[..., order], bias[order]
    return kernel.transpose((2, 3, 0, 1) if layer.transposed else (3, 2, 0, 1)).copy(), bias


def paired(networks, template, tree):
    for domain, network in networks.items():
        layers = flax_layers(ordered_like(template[domain]["params"], tree[domain]["params"]))
        for layer, ours in zip(convolutions(network), layers, strict=True):
            yield from zip((layer.weight, layer.bias), as_torch(layer, *ours), strict=True)


@pytest.mark.parametrize("recipe", ["rdb_cyclegan", "cyclegan", "default", "pix2pixhd"])
def test_losses_and_gradients_match(tiny, recipe):
    from cad2real.launch.benchmarks.torch_steps import Baseline

    config, rng, templates = (
        tiny(recipe, pool_size=0, micro_batch=0, **({"model__remat": False} if "pix" in recipe else {})),
        np.random.default_rng(0),
        [],
    )
    trainer, baseline, axis = make_trainer(config), Baseline(config.to_dict()), BatchAxis()
    jax.eval_shape(lambda key: templates.extend(trainer.method.init(key)), jax.random.key(0))
    state = jax.tree.map(lambda x: np.asarray(rng.normal(0, 0.1, x.shape), x.dtype), trainer.shapes())
    sides = list(zip((baseline.generators, baseline.discriminators), templates, strict=True))
    for (networks, template), weights in zip(sides, (state.generator, state.discriminator), strict=True):
        for parameter, value in paired(networks, template, weights):
            parameter.data = torch.from_numpy(value)

    @jax.jit
    def ours(state, batch):
        batch = trainer.with_noise(state, batch, axis)
        g, d, metrics = trainer.gradients(state, batch, axis)[1]
        return to_inputs(batch), (metrics["generator"], metrics["discriminator"]), (g, d)

    images = rng.integers(0, 256, (2, 2, 32, 32, 3), np.uint8)
    batch, losses, gradients = ours(state, {"source": images[0], "real": images[1], "regions": images[0, ..., :2] % 4})
    batch["instances"] = batch["regions"][..., :1]
    theirs = baseline.step({name: torch.from_numpy(np.array(x)).permute(0, 3, 1, 2) for name, x in batch.items()})
    np.testing.assert_allclose(losses, theirs, rtol=1e-4)
    for (networks, template), tree in zip(sides, gradients, strict=True):
        pairs = [(parameter.grad.numpy(), value) for parameter, value in paired(networks, template, tree)]
        floor = 1e-5 * max(np.linalg.norm(value) for _, value in pairs)  # a bias before a norm has no gradient
        for expected, actual in pairs:
            assert np.linalg.norm(actual - expected) <= 5e-3 * np.linalg.norm(expected) + floor


def test_the_compiled_baseline_pads_as_the_eager_one(monkeypatch):
    from cad2real.launch.benchmarks.torch_networks import EdgePaddedConv

    conv, x = EdgePaddedConv(3, 4, 3), torch.rand(2, 3, 5, 6)
    eager = conv(x)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    torch.testing.assert_close(conv(x), eager)
