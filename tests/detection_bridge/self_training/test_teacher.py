from dataclasses import replace

import numpy as np
import pytest
from cad2real.data import Sample, read_dataset
from cad2real.data.instances import box_iou
from cad2real.detection_bridge.self_training.features import batches, example_of, patch_features
from cad2real.detection_bridge.self_training.head import fit_head, init_head
from cad2real.detection_bridge.self_training.photo_copies import write_backdrops, write_collages, write_scaled
from cad2real.detection_bridge.self_training.teacher import proposals_from
from hypothesis import given
from hypothesis import strategies as st

NO_BOXES = np.zeros((0, 4))


def patch_means(image):
    """A backbone whose features are the colours of each patch's four quarters."""
    quarters = image.reshape(len(image) // 14, 2, 7, -1, 2, 7, 3).mean(axis=(2, 5), dtype="f") / 255
    return quarters.swapaxes(1, 2).reshape(len(quarters), -1, 12)


@given(st.integers(1, 90), st.integers(1, 90))
def test_tiles_join_into_the_features_of_the_whole_image(rows, columns):
    image = np.random.default_rng(0).integers(0, 255, (rows, columns, 3), np.uint8).repeat(14, 0).repeat(14, 1)
    np.testing.assert_array_equal(patch_features(patch_means, image)[:rows, :columns], patch_means(image))


def squares(seed):
    rng, image = np.random.default_rng(seed), np.zeros((322, 322, 3), np.uint8)
    corners = 160 * np.argwhere(np.ones((2, 2))) + rng.integers(10, 100, (4, 2))
    boxes, kinds = np.hstack([corners, corners + rng.integers(35, 50, (4, 2))]), rng.integers(2, size=4)
    for (left, top, right, bottom), kind in zip(boxes, kinds, strict=True):
        image[top:bottom, left:right, kind] = 255
    return patch_means(image), boxes.astype(float), np.eye(2)[kinds]


def test_the_head_learns_to_find_and_name_parts():
    examples = [example_of(*squares(seed), NO_BOXES) for seed in range(30)]
    params = fit_head(init_head(2, 12, 0), batches([(examples, 1)], 0), 120, 3e-3, 0)
    features, boxes, classes = squares(99)
    best = proposals_from(params, features, 2, (322, 322)).select(np.arange(4))
    iou = box_iou(boxes, best.boxes)
    assert iou.max(axis=1).min() > 0.6
    np.testing.assert_array_equal(best.classes[iou.argmax(axis=1)].round(), classes)


def test_an_ignore_region_is_neither_part_nor_background():
    example = example_of(
        np.zeros((23, 23, 1)), np.array([[0, 0, 40, 40.0]]), np.ones((1, 1)), np.array([[70, 70, 100, 100]])
    )
    _, targets = next(batches([([example], 1)], 0))
    kinds = [(targets.part[0, cell, cell] > 0, targets.background[0, cell, cell]) for cell in (3, 12, 30)]
    assert kinds == [(True, 0), (False, 0), (False, 1)]


@pytest.fixture
def sparse(tmp_path):
    """Photos of one white part each, with a red thing that is ignored."""
    from cad2real.data.dataset import write_classes, write_sample

    image = np.zeros((200, 300, 3), np.uint8)
    image[20:40, 30:50], image[150:170, 250:270, 0] = 255, 255
    for name in "ab":
        write_sample(
            tmp_path / "in", name, Sample(image, boxes=np.array([[30, 20, 50, 40.0]]), names=("part",)), ["part"]
        )
    write_classes(tmp_path / "in", ["part"])
    photos = read_dataset(tmp_path / "in")
    return replace(photos, frames=tuple(replace(f, ignored=np.array([[250, 150, 270, 170.0]])) for f in photos.frames))


def test_scaled_photos_keep_every_pixel_and_backdrops_lose_parts_and_ignore_regions(sparse, tmp_path):
    scaled = write_scaled(sparse, 0.5, tmp_path / "scaled")
    photo = scaled.frames[0].load()
    np.testing.assert_array_equal(photo.image, sparse.frames[0].load().zoomed(0.5).image)
    assert photo.ignored.tolist() == [[125, 75, 135, 85]]
    assert write_backdrops(scaled, 1, tmp_path / "backdrops").frames[0].load().image.max() == 0


def test_a_collage_has_a_label_on_each_of_its_parts_and_dense_photos_get_none(sparse, renders, tmp_path):
    collage = write_collages(sparse, 96, tmp_path / "collages", 0).frames[0].load()
    assert len(collage.boxes) == 9
    np.testing.assert_array_equal(collage.region(collage.boxes), collage.image[..., 1] == 255)
    assert write_collages(read_dataset(renders), 96, tmp_path / "none", 0) is None
