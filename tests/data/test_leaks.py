import cv2
import numpy as np
import pytest
from cad2real.data import read_dataset
from cad2real.data.leaks import shared_photos


def belt(left, seed):
    """A fixed camera's frame, with its noise and one faint part of 8 px."""
    image = cv2.resize(np.random.default_rng(0).uniform(40, 160, (6, 8, 3)), (320, 240), interpolation=cv2.INTER_CUBIC)
    image[100:108, left : left + 8] += 40
    return (image + np.random.default_rng(seed).normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


def leaks(root, test_image, label="0 .5 .5 .1 .1"):
    cv2.imwrite(str(root / "seen.png"), belt(100, seed=1))
    cv2.imwrite(str(root / "test.jpg"), test_image, [cv2.IMWRITE_JPEG_QUALITY, 60])
    (root / "test.txt").write_text(label)
    seen, test = read_dataset(root).frames
    return [(ours.name, theirs.name) for ours, theirs in shared_photos([test], [seen])]


@pytest.mark.parametrize("size", [(320, 240), (160, 120)])
def test_a_photo_saved_again_as_jpeg_is_a_leak(tmp_path, size):
    assert leaks(tmp_path, cv2.resize(belt(100, seed=1), size, interpolation=cv2.INTER_AREA)) == [("test", "seen")]


@pytest.mark.parametrize("left", [104, 200])
def test_a_frame_in_which_one_small_part_has_moved_is_not(tmp_path, left):
    assert not leaks(tmp_path, belt(left, seed=2))


def test_a_frame_of_no_parts_that_differs_by_noise_alone_is_not(tmp_path):
    assert not leaks(tmp_path, belt(100, seed=2), label="")


@pytest.mark.parametrize("site", ["conveyor", "lego"])
def test_no_test_photo_of_a_fixed_camera_is_taken_for_a_training_photo(shared, site):
    assert not shared_photos(*(read_dataset(shared / site / split).frames for split in ("test", "train")))
