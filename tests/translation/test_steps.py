import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation import TrainingError
from cad2real.translation.devices import cores_as_devices, map_step
from cad2real.translation.steps import swap_with_pool


def batch_of(seed, size=4):
    source, real = np.random.default_rng(seed).integers(0, 256, (2, size, 32, 32, 3), np.uint8)
    return {"source": source, "real": real}


@pytest.mark.parametrize("recipe", ["default", "cyclegan"])
def test_raw_gradients_on_two_devices_equal_those_on_one(tiny, recipe):
    """With `cyclegan`, the pool is full and the discriminators see what it gives back."""
    trainer = make_trainer(tiny(recipe, batch_size=4, compute="plain", pool_size=2 * (recipe == "cyclegan")))

    def gradients(state, batch, axis):
        state, found = trainer.gradients(state, trainer.with_noise(state, batch, axis), axis)
        return state, (found.generator, found.discriminator, state.pool)

    assert jax.local_device_count() == 2
    state = jax.device_get(trainer.init())
    one, two = (map_step(gradients, 4, jax.devices()[:count])(state, batch_of(0))[1] for count in (1, 2))
    as_on_nodes = map_step(gradients, 4, cores_as_devices(2))(state, batch_of(0))[1] if recipe == "default" else two
    for ours, theirs in zip(one * 2, two + as_on_nodes, strict=True):
        ours, theirs = (np.concatenate([[0], *map(np.ravel, jax.tree.leaves(tree))]) for tree in (ours, theirs))
        assert np.linalg.norm(ours - theirs) <= 1e-3 * np.linalg.norm(ours)


def test_the_fast_paths_losses_follow_the_plain_paths(tiny):
    curves = []
    for compute in ("auto", "plain"):
        trainer = make_trainer(tiny(batch_size=4, steps=40, compute=compute))
        state, step, curve = trainer.init(), map_step(trainer.step, 4, jax.devices()[:1]), []
        for number in range(trainer.steps):
            state, metrics = step(state, batch_of(number))
            curve.append(list(jax.device_get(metrics).values()))
        curves.append(curve)
    np.testing.assert_allclose(*curves, rtol=0.01)


def test_a_batch_that_does_not_divide_names_the_setting():
    with pytest.raises(TrainingError, match=r"batch of 3 .* 2 devices.*batch_size"):
        map_step(print, 3)


def test_the_pool_fills_and_then_swaps_half_of_the_fakes_losing_none():
    fakes = jnp.arange(1.0, 401)
    pool, shown = swap_with_pool(jax.random.key(0), jnp.zeros(50), jnp.array(0), fakes)
    np.testing.assert_array_equal(shown[:50], fakes[:50])
    assert 0.4 < np.mean(np.asarray(shown != fakes)[50:]) < 0.6
    assert sorted([*pool.tolist(), *shown[50:].tolist()]) == fakes.tolist()


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [("default", [1] * 6 + [0.8, 0.6, 0.4, 0.2]), ("pix2pixhd", [1, 1, *np.arange(8, 0, -1) / 8])],
)
def test_the_rate_is_flat_for_its_share_of_the_run_and_then_falls_to_zero(tiny, recipe, expected):
    trainer, rates = make_trainer(tiny(recipe, steps=10, learning_rate=1.0)), []
    state = trainer.optimiser.init(jnp.zeros(1))
    for _ in range(10):
        update, state = trainer._update(jnp.zeros(1), state, jnp.ones(1))
        rates.append(-float(update[0]))
    assert rates == pytest.approx(expected, rel=1e-3)
