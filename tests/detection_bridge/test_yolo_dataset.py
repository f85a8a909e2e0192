import numpy as np
import pytest
import yaml
from cad2real.data import Sample, read_dataset
from cad2real.data.dataset import write_classes, write_sample
from cad2real.detection_bridge.yolo.dataset import _repeated, write_data_yaml, write_tiled_dataset, zoom_to_fit
from hypothesis import example, given
from hypothesis import strategies as st


def test_a_small_part_in_a_large_frame_keeps_its_size(tmp_path):
    frame = Sample(np.zeros((1080, 1920, 3), np.uint8), boxes=np.array([[900.0, 500, 920, 520]]), names=("pin",))
    write_sample(tmp_path / "in", "a", frame, ["pin"])
    write_classes(tmp_path / "in", ["pin"])
    write_tiled_dataset(tmp_path / "out", [read_dataset(tmp_path / "in")], ["cap", "pin"], 256)
    tiles = read_dataset(tmp_path / "out").frames
    assert {tile.size for tile in tiles} == {(256, 256)}
    assert len(tiles) <= 8
    assert ("pin", 20, 20) in {(t.names[0], *(t.boxes[0, 2:] - t.boxes[0, :2]).round()) for t in tiles if t.names}


@example(["no", "001", "<b>", "a: 'b' \"c\"", "größe #1", "1e3"])
@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1), min_size=1, max_size=3))
def test_class_names_stay_text(tmp_path_factory, names):
    root = tmp_path_factory.mktemp("yaml")
    write_data_yaml(root, ["a", "b"], names)
    expected = {"train": "train.txt", "val": "val.txt", "names": names}
    assert yaml.safe_load((root / "data.yaml").read_text(encoding="utf-8")) == expected


def test_a_part_larger_than_a_tile_is_shrunk_until_it_fits(tmp_path):
    frame = Sample(np.zeros((1080, 1920, 3), np.uint8), boxes=np.array([[500.0, 100, 1300, 900]]), names=("0",))
    write_sample(tmp_path / "in", "a", frame, ["0"])
    sources = [read_dataset(tmp_path / "in")]
    write_tiled_dataset(tmp_path / "out", sources, ["0"], 256, zoom_to_fit(sources, 256))
    sides = np.concatenate([tile.boxes[:, 2:] - tile.boxes[:, :2] for tile in read_dataset(tmp_path / "out").frames])
    np.testing.assert_allclose(sides.max(axis=0), 0.6 * 256, atol=1)


@given(st.lists(st.integers(60, 3000), min_size=4, max_size=4))
def test_every_source_gets_its_share_however_many_tiles_it_has(sizes):
    groups = [[(source, tile) for tile in range(size)] for source, size in enumerate(sizes)]
    listed = _repeated(groups, [0, 0, 0.2, 0.3])
    shares = np.bincount([source for source, _ in listed]) / len(listed)
    assert shares == pytest.approx([*(0.5 * size / sum(sizes[:2]) for size in sizes[:2]), 0.2, 0.3], abs=0.01)
    assert len(set(listed)) == sum(sizes)
