import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation import TrainingError, Translator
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
    """At every state of a run, both paths give the same losses and gradients.

    Two separate runs cannot be compared. Rounding can put a value on the other side of a kink, such as the anchor's
    absolute value, and training amplifies that: noise of 1e-8 on the weights moves the plain path's own anchor by up
    to 7% in 40 steps. A kink can also fall between the paths within a step, so a few steps' gradients may differ.
    """
    fast, plain = (make_trainer(tiny(batch_size=4, steps=40, compute=compute)) for compute in ("auto", "plain"))

    def step(state, batch, axis):
        batch = plain.with_noise(state, batch, axis)
        ours, theirs = (trainer.gradients(state, batch, axis)[1] for trainer in (fast, plain))
        state = plain.discriminator_step(plain.generator_step(state, theirs.generator), theirs.discriminator)
        return state._replace(step=state.step + 1), (ours, theirs)

    state, step, errors = plain.init(), map_step(step, 4, jax.devices()[:1]), []
    for number in range(plain.steps):
        state, found = step(state, batch_of(number))
        ours, theirs = jax.device_get(found)
        np.testing.assert_allclose(jax.tree.leaves(ours.metrics), jax.tree.leaves(theirs.metrics), rtol=2e-5)
        errors.append(max(worst_error(ours[network], theirs[network]) for network in (0, 1)))
    assert 0 < np.quantile(errors, 0.8) < 1e-4  # and 0 would mean that one path ran twice


def worst_error(ours, theirs):
    """Relative, for each array of weights. The scale has a floor, as some gradients are next to nothing."""
    norms = np.array([np.linalg.norm(leaf) for leaf in jax.tree.leaves(theirs)])
    gaps = [np.linalg.norm(gap) for gap in jax.tree.leaves(jax.tree.map(np.subtract, ours, theirs))]
    return np.max(gaps / np.maximum(norms, 1e-2 * norms.max()))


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


def test_the_default_translator_learns_a_known_look_and_keeps_the_shapes(tiny):
    """The camera shows the same kind of scene as the renders, darker and redder."""
    rng, tint = np.random.default_rng(0), np.array([0.9, 0.6, 0.6])

    def scenes():
        return rng.integers(60, 220, (4, 4, 4, 1)).repeat(8, 1).repeat(8, 2).repeat(3, 3).astype(np.uint8)

    trainer = make_trainer(tiny(batch_size=4, steps=200, learning_rate=2e-3, average_decay=0.9, compute="plain"))
    step, state = map_step(trainer.step, 4, jax.devices()[:1]), trainer.init()
    for _ in range(trainer.steps):
        state, _ = step(state, {"source": scenes(), "real": (scenes() * tint).astype(np.uint8)})
    render = scenes()[0]
    (translated,) = Translator(trainer.method.generator, trainer.translator_weights(jax.device_get(state)))(
        [render], [0]
    )
    assert abs(translated - render * tint).mean() < 0.5 * abs(render - render * tint).mean()
    assert np.corrcoef(translated.mean(axis=2).ravel(), render.mean(axis=2).ravel())[0, 1] > 0.9
