import jax
import numpy as np
import pytest
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation import Translator


def generator_and_weights(config):
    """Random weights, large enough that every layer and the noise show in the output."""
    method, rng = make_trainer(config).method, np.random.default_rng(0)
    shapes = jax.eval_shape(method.init, jax.random.key(0))[0]["real"]
    return method.generator, jax.tree.map(lambda leaf: 0.08 * rng.standard_normal(leaf.shape, np.float32), shapes)


def noisy(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def test_the_default_output_does_not_depend_on_tiling(tiny):
    network, image = generator_and_weights(tiny()), noisy(201, 333)
    (whole,), (tiled,) = (Translator(*network, max_pixels=side**2)([image], [0]) for side in (512, 96))
    assert abs(whole.astype(int) - image).mean() > 5
    assert abs(whole.astype(int) - tiled).max() <= 1


def test_tiles_of_a_normalised_generator_share_their_colours(tiny):
    """A tile that is normalised alone would turn the same patch into another, depending on what else it holds."""
    image = np.tile(noisy(128, 32), (1, 20, 1))
    image[:, :160] //= 4
    network = generator_and_weights(tiny("rdb_cyclegan"))
    (whole,), (tiled,) = (Translator(*network, max_pixels=side**2)([image], [0]) for side in (512, 192))
    tiled = tiled.astype(int)
    assert abs(tiled[:, 224:560] - tiled[:, 256:592]).max() <= 1
    assert abs(tiled - whole).mean() < 0.15 * whole.std()


def test_any_size_is_kept_and_batching_changes_nothing(tiny):
    translator = Translator(*generator_and_weights(tiny()))
    images = [noisy(1, 1), noisy(37, 5), noisy(128, 128), np.zeros((50, 99, 3), np.uint8), noisy(37, 5), noisy(3, 3)]
    together = translator(images, range(6))
    assert [image.shape for image in together] == [image.shape for image in images]
    np.testing.assert_array_equal(together[4], translator(images[4:5], [4])[0])
    assert not np.array_equal(together[1], together[4])


@pytest.mark.parametrize("recipe", ["default", "rdb_cyclegan", "cyclegan"])
def test_no_input_beyond_the_reach_changes_an_output(tiny, recipe):
    generator, weights = generator_and_weights(tiny(recipe, compute="plain"))
    image = np.random.default_rng(0).uniform(-1, 1, (1, 8, 160, 3)).astype(np.float32)

    @jax.jit
    def influence(image):
        frozen = weights | generator.apply(weights, image, image[..., :1], mutable="moments")[1]
        return jax.grad(lambda x: generator.apply(frozen, x, x[..., :1])[:, :, 80:84].sum())(image)

    columns = np.flatnonzero(abs(np.asarray(influence(image))).sum((0, 1, 3)))
    assert generator.reach // 2 < max(80 - columns.min(), columns.max() - 83) <= generator.reach


def test_the_default_generator_cannot_draw_a_checkerboard(tiny):
    generator, weights = generator_and_weights(tiny(compute="plain"))
    flat = np.full((1, 64, 64, 3), 0.3, np.float32)
    inside = np.asarray(jax.jit(generator.apply)(weights, flat, flat[..., :1]))[0, 24:40, 24:40]
    assert np.ptp(inside, axis=(0, 1)).max() < 1e-5 < abs(inside - 0.3).max()


def test_a_folder_of_many_sizes_compiles_few_programs(tiny):
    translator = Translator(*generator_and_weights(tiny(compute="plain")))
    translator([noisy(40 + 3 * i, 100 + 5 * i) for i in range(25)], range(25))
    assert translator._run._cache_size() == 2
