import itertools

import numpy as np
import pytest
from cad2real.data import Sample, read_dataset
from cad2real.data.builders import CadDomain, RealDomain, open_records, prepare
from cad2real.data.dataset import write_sample
from cad2real.data.pipeline import Pipeline
from cad2real.data.shards import Shard
from PIL import Image


def records_of(kind, path, crop, folder):
    dataset = read_dataset(path)
    return open_records(prepare(kind(dataset.frames, dataset.key, crop, folder)))


@pytest.fixture(scope="module")
def domains(renders, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    return {"source": records_of(CadDomain, renders, 32, folder), "real": records_of(RealDomain, photos, 32, folder)}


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
        np.testing.assert_array_equal(
            take(Pipeline(domains, 32, 4, 0, Shard(index, 2)), 1, 2), np.split(whole, 2, axis=2)[index]
        )


def test_a_process_reads_the_records_of_its_own_shard_alone():
    class Records(list):
        def __getitem__(self, index):
            reads.add(index)
            return {"image": np.full((32, 32, 3), index, np.uint8), "focus": np.zeros((1, 2), int)}

    reads, given = set(), []
    for index in range(2):
        pipeline = Pipeline({"real": Records(range(250))}, 32, 10, 0, Shard(index, 2))
        reads.clear()
        given.append(set(pipeline._batch(0)["real"].ravel()))
        assert reads == given[-1]
    assert len(given[0] | given[1]) == 10


@pytest.mark.parametrize("labelled", [False, True])
def test_crops_find_a_20_px_part_in_a_1080p_frame(tmp_path, labelled):
    frame = np.random.default_rng(0).integers(95, 105, (1080, 1920, 3), np.uint8)
    frame[700:720, 300:320] = 255
    write_sample(
        tmp_path / "in",
        "a",
        Sample(frame, boxes=np.array([[300.0, 700, 320, 720]]), names=("0",)),
        ["0"] if labelled else None,
    )
    records = records_of(RealDomain, tmp_path / "in", 64, tmp_path / "tfds")
    crops = take(Pipeline({"real": records}, 64, 10, seed=0), 0, 10).reshape(100, -1)
    assert (crops.max(axis=1) == 255).mean() > 0.5


@pytest.mark.parametrize(("mode", "size"), [("L", (5, 3)), ("RGBA", (33, 71))])
def test_one_tiny_flat_grey_or_transparent_image_fills_a_batch(tmp_path, mode, size):
    Image.new(mode, size, "white").save(tmp_path / "a.png")
    records = records_of(RealDomain, tmp_path / "a.png", 32, tmp_path / "tfds")
    np.testing.assert_array_equal(
        take(Pipeline({"real": records}, 32, 4, seed=0), 0, 1), np.full((1, 1, 4, 32, 32, 3), 255)
    )
