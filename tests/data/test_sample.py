from dataclasses import replace

import numpy as np
from cad2real.data import Sample
from hypothesis import given
from hypothesis import strategies as st


def scene(seed, width=90, height=60):
    """Parts are rectangles that do not overlap, and part k has the grey level 50 k."""
    rng, mask, boxes = np.random.default_rng(seed), np.zeros((height, width), np.uint8), []
    for k in range(3):
        left, top = 30 * k + rng.integers(10), rng.integers(height - 20)
        boxes.append([left, top, left + rng.integers(8, 20), top + rng.integers(8, 20)])
        mask[top : boxes[-1][3], left : boxes[-1][2]] = k + 1
    return Sample(
        np.repeat(50 * mask[..., None], 3, axis=2), boxes=np.array(boxes, float), names=("1", "2", "3"), mask=mask
    )


def assert_labels_fit_pixels(sample, tolerance=0):
    assert sample.mask.max() == len(sample.names)
    for number, (name, box) in enumerate(zip(sample.names, sample.boxes, strict=True), start=1):
        rows, columns = np.nonzero(sample.mask == number)
        np.testing.assert_allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=tolerance)
        assert np.median(sample.image[rows, columns]) == 50 * int(name)


@given(st.integers(0, 99), st.integers(0, 80), st.integers(0, 50), st.integers(1, 100), st.integers(1, 100))
def test_labels_travel_with_pixels(seed, left, top, width, height):
    assert_labels_fit_pixels(scene(seed).crop(left, top, width, height).mirrored().padded(70, 70))


@given(st.integers(0, 99), st.floats(0.8, 3))
def test_labels_follow_a_zoom(seed, zoom):
    assert_labels_fit_pixels(scene(seed).zoomed(zoom), tolerance=1)


@given(st.integers(0, 99), st.integers(90, 400), st.integers(30, 400))
def test_every_small_part_is_whole_in_some_tile(seed, width, height):
    sample = scene(seed, width, height)
    tiles = sample.tiles(80)
    assert {tile.size for tile in tiles} == {(80, 80)}
    whole = {(n, *(b[2:] - b[:2])) for tile in tiles for n, b in zip(tile.names, tile.boxes, strict=True)}
    assert {(n, *(b[2:] - b[:2])) for n, b in zip(sample.names, sample.boxes, strict=True)} <= whole


def test_erasing_paints_out_some_parts_and_spares_others():
    sample = scene(0)
    erased = sample.erased(sample.boxes[:2], spare=sample.boxes[2:]).image
    assert erased[sample.mask == 1].max() < 10
    assert (erased[sample.mask == 3] == 150).all()


@given(st.integers(0, 99), st.integers(0, 8), st.floats(0.8, 3))
def test_ignore_regions_move_as_boxes_do(seed, left, zoom):
    sample = scene(seed)
    moved = Sample(sample.image, ignored=sample.boxes), sample
    regions, labels = (s.zoomed(zoom).mirrored().crop(left // 8, 0, 400, 400) for s in moved)
    np.testing.assert_array_equal(regions.ignored, labels.boxes)


@given(st.integers(0, 99), st.lists(st.integers(0, 2), unique=True))
def test_selected_parts_keep_their_boxes_names_scores_and_masks(seed, indices):
    selected = replace(scene(seed), scores=np.array([0.1, 0.2, 0.3])).select(np.array(indices, int))
    assert_labels_fit_pixels(selected)
    _, names, scores = selected
    assert names.tolist() == [str(index + 1) for index in indices] == [str(round(10 * score)) for score in scores]
