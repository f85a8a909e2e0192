"""Outlines, pick points and angles: from made-up masks, and from a detector that has learnt them."""

import cv2
import numpy as np
import pytest
from cad2real.data import InputError, read_dataset
from cad2real.data.dataset import write_classes, write_sample
from cad2real.data.instances import boxes_of
from cad2real.data.sample import Sample
from cad2real.detection_bridge import detect, export, open_detector, watch
from cad2real.detection_bridge.yolo.dataset import masks_key
from cad2real.detection_bridge.yolo.outlines import outline_of, polygon_of
from cad2real.launch import detector_options, load_config
from hypothesis import given
from hypothesis import strategies as st

SIDE, CELL = 96, 4
CLASSES = ("bar", "ring")


def bar(centre, degrees):
    corners = cv2.boxPoints((tuple(np.subtract(centre, 0.5)), (44, 12), degrees))
    return cv2.fillPoly(np.zeros((SIDE, SIDE), np.uint8), [(16 * corners).round().astype(np.int32)], 1, shift=4)


def ring(centre, _=None):
    distance = np.linalg.norm(np.mgrid[:SIDE, :SIDE].T + 0.5 - centre, axis=-1)
    return ((distance > 9) & (distance < 20)).astype(np.uint8)


def outline(mask, stretch=1.0):
    logits = cv2.resize(8.0 * mask - 4, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA).astype("f")
    return outline_of(logits, stretch * np.full(2, CELL), stretch * boxes_of(mask, 1)[0])


def turn_between(a, b):
    return abs((a - b + 90) % 180 - 90)


@given(st.floats(0, 180), st.floats(35, 60), st.sampled_from([0.5, 1.0, 3.0]))
def test_a_bar_is_picked_at_its_middle_along_its_axis_at_any_zoom(degrees, x, stretch):
    found = outline(bar((x, 48), degrees), stretch)
    assert turn_between(found.angle, degrees) < 2 and 0 <= found.to_json()["angle"] < 180
    assert found.pick / stretch == pytest.approx((x, 48), abs=1.5)
    assert cv2.contourArea(found.polygon.astype("f")) / stretch**2 == pytest.approx(44 * 12, rel=0.15)


@given(st.floats(25, 70), st.floats(25, 70))
def test_a_ring_is_picked_on_its_metal_and_has_no_angle(x, y):
    found = outline(ring((x, y)))
    assert 11 < np.linalg.norm(found.pick - (x, y)) < 18 and found.angle is None


def test_a_box_with_no_mask_or_no_area_still_has_a_point_in_it():
    for box in ([8.0, 8, 20, 20], [8.0, 8, 8, 8]):
        found = outline_of(np.full((8, 8), -3, "f"), np.full(2, CELL), np.array(box))
        assert (found.pick >= 8).all() and (found.pick <= 20).all()


def test_a_polygon_keeps_a_masks_hole_and_its_pieces():
    mask = ring((40, 40))
    mask[70:80, 30:50] = 1
    polygon = polygon_of(mask)
    filled = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [polygon.astype(np.int32)], 1)
    assert [*polygon.min(axis=0), *polygon.max(axis=0)] == boxes_of(mask, 1)[0].tolist()
    assert not filled[40, 40] and (filled & mask).sum() / (filled | mask).sum() > 0.85


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """It has seen bars and rings with masks, and as many with boxes alone, which must not teach it rectangles."""
    pytest.importorskip("torch")
    root, rng, truths = tmp_path_factory.mktemp("picking"), np.random.default_rng(0), []
    for split, count in (("masks-too", 60), ("boxes-alone", 60), ("new", 8)):
        for number in range(count):
            shape, centre, degrees = (bar, ring)[number % 2], rng.uniform(28, 68, 2), rng.uniform(0, 180)
            mask = shape(centre, degrees)
            image, kept = np.dstack([40 + 200 * mask] * 3), mask if split == "masks-too" else None
            write_sample(
                root / split,
                str(number),
                Sample(image, boxes=boxes_of(mask, 1), names=(shape.__name__,), mask=kept),
                CLASSES,
            )
            truths += [(mask, degrees if shape is bar else None)] * (split == "new")
        write_classes(root / split, CLASSES)
    small = {"detector.weights": "none", "detector.updates": 200, "detector.train.imgsz": SIDE}
    options = detector_options(load_config("picking", small | {"detector.train.warmup_epochs": 0.2}))
    with pytest.raises(InputError, match="no masks"):
        detect([root / "boxes-alone"], root / "work", **options)
    detect([root / "masks-too", root / "boxes-alone"], root / "work", **options)
    return root / "work/detector.pt", root / "new", truths


def test_a_trained_detector_and_its_export_outline_new_parts(trained):
    model, photos, truths = trained
    ours, exported = ([frame["boxes"][0] for frame in watch(file, photos)] for file in (model, export(model)))
    for box, other, (mask, degrees) in zip(ours, exported, truths, strict=True):
        assert mask[int(box["pick"][1]), int(box["pick"][0])]
        assert box["angle"] is None if degrees is None else turn_between(box["angle"], degrees) < 8
        assert other["pick"] == pytest.approx(box["pick"], abs=1)


def test_a_mask_that_does_not_number_the_boxes_is_refused_and_a_mended_one_changes_the_key(tmp_path):
    def key(mask):
        write_sample(
            tmp_path,
            "a",
            Sample(np.dstack([mask] * 3), boxes=np.array([[1.0, 1, 50, 50]]), names=("ring",), mask=mask),
            CLASSES,
        )
        return masks_key([read_dataset(tmp_path)])

    write_classes(tmp_path, CLASSES)
    assert key(ring((30, 30))) != key(ring((31, 30)))
    with pytest.raises(InputError, match="does not fit"):
        key(255 * ring((30, 30)))


def test_a_detector_of_boxes_says_that_it_has_no_outlines(squares, scene):
    with open_detector(squares) as detector, pytest.raises(InputError, match="config=picking"):
        detector.outlines(detector(scene(("red", 20, 20))))
