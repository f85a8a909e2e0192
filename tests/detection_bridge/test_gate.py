"""The gate against made-up translations. `pytest -s -n0` prints the rates."""

import cv2
import numpy as np
import pytest
from cad2real.data import Sample, read_dataset, render
from cad2real.detection_bridge import reason_to_reject
from cad2real.detection_bridge.gate import reason_to_reject_repainted

COUNT = 150


@pytest.fixture(scope="module")
def samples(cad, tmp_path_factory):
    out = render(cad, tmp_path_factory.mktemp("gate"), count=COUNT, seed=7)
    return [sample for sample in (frame.load() for frame in read_dataset(out).frames) if sample.names]


def colour(rng, image):
    return image @ (np.diag(rng.uniform(0.75, 1.25, 3)) + rng.normal(0, 0.06, (3, 3))) + rng.normal(0, 8, 3)


def light(rng, image):
    shading = cv2.resize(rng.uniform(0.7, 1.2, (3, 3)), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return 255 * (image / 255) ** rng.uniform(0.7, 1.4) * shading[..., None]


def noise(rng, image):
    return image + rng.normal(0, rng.uniform(2, 10), image.shape)


def focus(rng, image):
    return image + rng.uniform(-1, 1) * (image - cv2.GaussianBlur(image, (0, 0), 0.8))


def fringes(rng, image):
    return image + (cv2.GaussianBlur(image, (0, 0), 3) - image)[..., ::-1] * rng.uniform(-0.5, 0.3, 3)


def everything(rng, image):
    for change in (light, colour, focus, noise):
        image = change(rng, image)
    return image


def as_uint8(image):
    return image.clip(0, 255).round().astype(np.uint8)


def without(sample, region):
    return cv2.inpaint(sample.image, cv2.dilate(np.uint8(region), np.ones((5, 5))), 3, cv2.INPAINT_TELEA)


def pasted(onto, sample, region, offset):
    shift = np.float32([[1, 0, offset[0]], [0, 1, offset[1]]])
    moved, image = (cv2.warpAffine(x, shift, sample.size) for x in (np.uint8(region), sample.image))
    return np.where(moved[..., None], image, onto)


def shifted(rng, sample, region, box):
    angle, distance = rng.uniform(0, 2 * np.pi), max(4, rng.uniform(0.15, 0.5) * (box[2:] - box[:2]).mean())
    return pasted(
        without(sample, region), sample, region, np.round(distance * np.array([np.cos(angle), np.sin(angle)]))
    )


def erased(rng, sample, region, box):
    return without(sample, region)


def half_erased(rng, sample, region, box):
    axis = int(np.argmax(box[2:] - box[:2]))
    return without(sample, region & (np.indices(region.shape)[1 - axis] < (box[axis] + box[axis + 2]) / 2))


def blurred(rng, sample, region, box):
    soft = cv2.GaussianBlur(sample.image, (0, 0), max(3, 0.2 * (box[2:] - box[:2]).min()))
    return np.where(cv2.dilate(np.uint8(region), np.ones((7, 7)))[..., None], soft, sample.image)


def copied(rng, sample, region, box):
    offsets = rng.uniform(-box[:2], sample.size - box[2:], (30, 2)).round()
    offset = min(offsets, key=lambda o: (sample.mask[sample.region((box + np.tile(o, 2))[None])] > 0).mean())
    return pasted(sample.image, sample, region, offset)


def inverted(rng, sample, region, box):
    return 255 - sample.image


@pytest.mark.parametrize("change", [colour, light, noise, focus, fringes, everything])
def test_honest_changes_pass(samples, change):
    rng = np.random.default_rng(0)
    passed = np.mean([reason_to_reject(s, as_uint8(change(rng, s.image.astype(float)))) is None for s in samples])
    print(f"\n{change.__name__}: {passed:.1%} of {len(samples)} pass")
    assert passed >= 0.95


@pytest.mark.parametrize("corrupt", [shifted, erased, half_erased, blurred, copied, inverted])
def test_one_corrupted_part_is_caught_under_honest_changes(samples, corrupt):
    rng, caught = np.random.default_rng(0), []
    for sample in samples:
        part = rng.integers(len(sample.names))
        image = corrupt(rng, sample, sample.mask == part + 1, sample.boxes[part]).astype(float)
        caught.append(
            reason_to_reject(sample, as_uint8(colour(rng, image) + rng.normal(0, 2, image.shape))) is not None
        )
    print(f"\n{corrupt.__name__}: {np.mean(caught):.1%} of {len(samples)} caught")
    assert np.mean(caught) >= 0.95


def test_boxes_alone_are_enough_and_the_reason_names_the_part():
    image = np.full((120, 160, 3), 200, np.uint8)
    cv2.circle(image, (50, 60), 15, (60, 60, 60), -1)
    sample = Sample(image, boxes=np.array([[35.0, 45, 66, 76]]), names=("cap",))
    assert reason_to_reject(sample, image // 2 + 40) is None
    assert reason_to_reject(sample, np.roll(image, 8, axis=1)) == "the cap at [35, 45, 66, 76] has moved"
    assert reason_to_reject(sample, np.where(image < 100, (110, 140, 160), (0, 145, 190)).astype(np.uint8)) is None
    assert "erased" in reason_to_reject(sample, np.full_like(image, 200))
    assert "appeared" in reason_to_reject(sample, np.minimum(image, np.roll(image, 70, axis=1)))


def test_no_glint_halo_or_line_along_the_rim_is_taken_for_a_part():
    image = np.full((160, 160, 3), 60, np.uint8)
    cv2.circle(image, (50, 60), 35, (200, 200, 200), -1)
    sample = Sample(image, boxes=np.array([[15.0, 25, 86, 96]]), names=("cap",))
    glint, line, part = image.copy(), image.copy(), image.copy()
    glint[120:123, 120:123], line[:2, 60:120], part[110:140, 110:140] = 120, 120, 120
    halo = cv2.circle(image.copy(), (50, 60), 39, (110, 110, 110), 6)
    assert [reason_to_reject(sample, changed) for changed in (glint, halo, line)] == [None] * 3
    assert "appeared" in reason_to_reject(sample, part)


def test_a_flat_image_with_no_parts_passes():
    flat = np.zeros((5, 3, 3), np.uint8)
    assert reason_to_reject(Sample(flat), flat + 9) is None


def test_a_repainted_scene_passes_unless_a_part_is_gone(cad, tmp_path):
    rng, honest, corrupt = np.random.default_rng(0), [], []
    for frame in read_dataset(render(cad, tmp_path, count=25, look="plain", size=128, part_px=(30, 50))).frames:
        sample = frame.load()
        scenery = cv2.resize(rng.uniform(0, 120, (12, 12, 3)), sample.size, interpolation=cv2.INTER_CUBIC)
        for results, shown in ((honest, sample.mask > 0), (corrupt, sample.mask > 1)):
            repainted = as_uint8(noise(rng, np.where(shown[..., None], light(rng, sample.image), scenery)))
            results.append(reason_to_reject_repainted(sample, repainted) is not None)
    assert np.mean(honest) <= 0.1 < 0.8 <= np.mean(corrupt)
