import itertools

import numpy as np
import pytest
from cad2real.data import Sample, read_dataset
from cad2real.data.builders import CadDomain, RealDomain, prepare
from cad2real.data.dataset import write_sample
from cad2real.data.pipeline import Pipeline
from PIL import Image


@pytest.fixture(scope="module")
def domains(renders, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    source, real = CadDomain(read_dataset(renders), 32, folder), RealDomain(read_dataset(photos), 32, folder)
    return {"source": prepare(source), "real": prepare(real)}


def take(pipeline, start, count):
    return np.stack([np.stack(list(b.values())) for b in itertools.islice(pipeline.batches_from(start), count)])


def test_resuming_gives_the_batches_that_would_have_come(domains):
    whole = take(Pipeline(domains, 32, 4, seed=0), 0, 6)
    np.testing.assert_array_equal(take(Pipeline(domains, 32, 4, seed=0), 4, 2), whole[4:])
    assert len({crop.tobytes() for crop in whole.reshape(-1, 32, 32, 3)}) > 40
    assert not np.array_equal(take(Pipeline(domains, 32, 4, seed=1), 0, 6), whole)


def test_the_shards_of_a_batch_make_up_the_batch(domains):
    whole = take(Pipeline(domains, 32, 4, seed=0), 1, 2)
    for index in range(2):
        np.testing.assert_array_equal(take(Pipeline(domains, 32, 4, 0, shard=(index, 2)), 1, 2), whole[:, :, index::2])


@pytest.mark.parametrize("labelled", [False, True])
def test_crops_find_a_20_px_part_in_a_1080p_frame(tmp_path, labelled):
    frame = np.random.default_rng(0).integers(95, 105, (1080, 1920, 3), np.uint8)
    frame[700:720, 300:320] = 255
    write_sample(
        tmp_path / "in", "a", Sample(frame, np.array([[300.0, 700, 320, 720]]), ("0",)), ["0"] if labelled else None
    )
    records = prepare(RealDomain(read_dataset(tmp_path / "in"), 64, tmp_path / "tfds"))
    crops = take(Pipeline({"real": records}, 64, 10, seed=0), 0, 10).reshape(100, -1)
    assert (crops.max(axis=1) == 255).mean() > 0.5


@pytest.mark.parametrize(("mode", "size"), [("L", (5, 3)), ("RGBA", (33, 71))])
def test_one_tiny_flat_grey_or_transparent_image_fills_a_batch(tmp_path, mode, size):
    Image.new(mode, size, "white").save(tmp_path / "a.png")
    records = prepare(RealDomain(read_dataset(tmp_path / "a.png"), 32, tmp_path / "tfds"))
    np.testing.assert_array_equal(
        take(Pipeline({"real": records}, 32, 4, seed=0), 0, 1), np.full((1, 1, 4, 32, 32, 3), 255)
    )
