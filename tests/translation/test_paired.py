import dataclasses

import jax
import numpy as np
import pytest
from cad2real.launch import load_config
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation import lit_like, with_codes
from cad2real.translation.devices import BatchAxis
from cad2real.translation.methods.codebook import draw_hints
from cad2real.translation.methods.paired_networks import chi_squared_noise

REGIONS = np.zeros((1, 40, 150, 2), np.uint8)
REGIONS[0, 10:30, 5:20], REGIONS[0, 10:30, 130:145] = (1, 1), (2, 3)  # an instance of kind 1, and one of kind 3
LEFT, RIGHT = np.s_[0, 10:30, 5:20], np.s_[0, 10:30, 130:145]


def photo(seed):
    return np.random.default_rng(seed).integers(0, 256, (1, 40, 150, 3), np.uint8)


def signed(image):
    return image.astype(np.float32) / 127.5 - 1


@pytest.fixture(scope="module")
def network(tiny):
    method = make_trainer(tiny("pix2pixhd_small", compute="plain", model__code_noise=0.0)).method
    return method.generator, jax.device_get(jax.jit(method.init)(jax.random.key(0))[0]["real"])


def test_the_recipe_has_the_papers_structure_and_takes_both_frame_sizes():
    trainer = make_trainer(load_config("pix2pixhd", {"compute": "plain"}))
    state = trainer.shapes()
    coarse = state.generator["real"]["params"]["network"]["coarse"]
    assert [sum(name.startswith(kind) for name in coarse) for kind in ("down", "block", "up")] == [8, 9, 8]
    assert sum(leaf.size for leaf in jax.tree.leaves(coarse)) == pytest.approx(69e6, rel=0.01)
    assert len(state.discriminator["real"]["params"]) == 4 * 5
    for size in ((1024, 2048), (1080, 1920)):
        image = jax.ShapeDtypeStruct((1, *size, 3), np.float32)
        assert (
            jax.eval_shape(trainer.method.generator.apply, state.generator["real"], image, image).shape == image.shape
        )


def test_the_environments_code_sees_the_background_alone_and_a_parts_code_its_part(network):
    generator, weights = network
    encode = jax.jit(lambda image: generator.apply(weights, signed(image), REGIONS, method="encode"))
    repainted, darker = photo(0), np.where(REGIONS[..., :1], photo(0), photo(0) // 2)
    repainted[LEFT] = (200, 30, 30)
    (objects, environment), (new_objects, same), (_, other) = jax.device_get(
        list(map(encode, (photo(0), repainted, darker)))
    )
    np.testing.assert_array_equal(environment, same)
    assert abs(environment - other).max() > 1e-3
    assert (objects.shape[-1], objects[0, 2:].any()) == (3, False)
    assert abs(new_objects - objects)[0, 0].max() > 2 * abs(new_objects - objects)[0, 1].max()


def test_a_parts_code_changes_that_part_and_the_environment_and_the_noise_change_everything(network):
    generator, weights = network
    weights = with_codes(
        generator, weights, [{"real": photo(seed) // (seed + 1), "regions": REGIONS} for seed in range(5)]
    )
    table = weights["codes"]["of_objects"].reshape(4, 4, 3)
    assert [len(np.unique(rows, axis=0)) for rows in table] == [1, 4, 1, 4]  # kinds 0 and 2 have no parts
    apply = jax.jit(lambda weights, hints: generator.apply(weights, signed(photo(9)), hints))
    hints = draw_hints(np.random.default_rng(0), 4, REGIONS[0])[None]
    before, recoded = np.asarray(apply(weights, hints)), hints.copy()
    recoded[(*LEFT, 1)] = 4 + (hints[0, 10, 5, 1] + 1) % 4
    change = abs(np.asarray(apply(weights, recoded)) - before)
    assert change[LEFT].mean() > 1e-4 > 100 * change[RIGHT].max()
    relit, noisier = lit_like(generator, weights, 255 - photo(0)[0] // 8), hints * np.float32([3, 1, 1])
    for after in (apply(relit, hints), apply(weights, noisier)):
        assert (np.asarray(after) != before).mean() > 0.99


def test_the_noises_variance_is_a_hundredth_of_chi_squared():
    variances = chi_squared_noise(np.random.default_rng(0).standard_normal((4000, 24, 24, 1))).var((1, 2, 3))
    assert [variances.mean(), variances.var(), np.median(variances)] == pytest.approx([0.01, 2e-4, 0.00455], rel=0.15)


def test_accumulation_and_rematerialisation_leave_the_gradients_as_they_are(tiny):
    plain, frugal = (make_trainer(tiny("pix2pixhd", compute="plain", model__remat=on)) for on in (False, True))
    rng = np.random.default_rng(0)
    state = jax.tree.map(lambda x: np.asarray(rng.normal(0, 0.1, x.shape), x.dtype), plain.shapes())
    batch = {name: rng.integers(0, 256, (2, 32, 32, 3), np.uint8) for name in ("source", "real")}
    batch |= {"regions": rng.integers(0, 4, (2, 32, 32, 2), np.uint8), "noise": rng.random((2, 32, 32, 1), np.float32)}

    def gradients(trainer, micro_batch):
        trainer = dataclasses.replace(trainer, micro_batch=micro_batch)
        tree = jax.jit(lambda state, batch: trainer.gradients(state, batch, BatchAxis())[1])(state, batch)
        return np.concatenate(list(map(np.ravel, jax.tree.leaves(tree))))

    whole, in_pieces = gradients(plain, 0), gradients(frugal, 1)
    assert np.linalg.norm(whole - in_pieces) < 1e-3 * np.linalg.norm(whole)
