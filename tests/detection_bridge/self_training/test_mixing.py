from dataclasses import replace

import numpy as np
from cad2real.data import Sample, read_dataset
from cad2real.data.instances import boxes_of
from cad2real.detection_bridge.self_training.mixing import mixed, write_mixed

BLACK = np.zeros((64, 64, 3), np.uint8)
PHOTO = Sample(BLACK, boxes=np.array([[10, 20, 50, 40.0]]), names=("real",))


def outcomes(columns, seeds=40):
    """Of a white, rendered bar over these columns, in the draws that paste it."""
    mask = np.zeros((64, 64), np.uint16)
    mask[:, columns] = 1
    render = Sample(np.full_like(BLACK, 255), boxes=boxes_of(mask, 1), names=("rendered",), mask=mask)
    samples = [mixed(np.random.default_rng(seed), PHOTO, render, BLACK) for seed in range(seeds)]
    assert all(("rendered" in sample.names) == (sample.image.max() > 0) for sample in samples)
    return [sample for sample in samples if "rendered" in sample.names]


def test_a_real_parts_box_shrinks_to_what_a_pasted_part_leaves_of_it():
    boxes = np.array([sample.boxes for sample in outcomes(np.s_[35:]) if "real" in sample.names])
    assert np.median(boxes, axis=0).tolist() == [[10, 20, 35, 40], [35, 0, 64, 64]]


def test_a_real_part_that_is_nearly_covered_becomes_an_ignore_region():
    assert {(s.names, *s.ignored.ravel()) for s in outcomes(np.s_[15:])} == {(("rendered",), 10, 20, 50, 40)}


def test_a_render_with_no_mask_adds_no_label():
    render = Sample(BLACK, boxes=np.array([[0, 0, 9, 9.0]]), names=("rendered",))
    assert not any("rendered" in mixed(np.random.default_rng(seed), PHOTO, render, BLACK).names for seed in range(20))


def test_stored_tiles_keep_the_photos_ignore_regions_and_parts_larger_than_a_tile_give_none(renders, tmp_path):
    dataset = read_dataset(renders)
    photos = replace(dataset, frames=tuple(replace(f, ignored=np.array([[1, 2, 3, 4.0]])) for f in dataset.frames))
    for _ in ("made", "read back"):
        tiles = write_mixed(photos, dataset, dataset, 64, tmp_path / "mixed", 0)
        assert not tiles.problems and {tuple(frame.ignored[0]) for frame in tiles.frames} == {(1, 2, 3, 4)}
    assert write_mixed(photos, dataset, dataset, 1, tmp_path / "none", 0) is None
