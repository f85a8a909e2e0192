"""What a detector opens, and what it is shown."""

import os
import pickle

import cv2
import numpy as np
import pytest
from cad2real.data import InputError
from cad2real.data.formats.images import write_image
from cad2real.detection_bridge import open_detector
from cad2real.detection_bridge.yolo.viewing import Scale, as_rgb
from PIL import Image

torch = pytest.importorskip("torch")
PARTS = [("red", 31, 21), ("green", 101, 51)]
BOXES = np.array([[31, 21, 55, 45], [101, 51, 125, 75]])


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def boxes_from_the_left(found):
    return found.boxes[found.boxes[:, 0].argsort()]


@pytest.mark.parametrize("save", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value, 2))])
def test_pickled_code_is_refused_and_never_run(squares, shared_worker, tmp_path, save):
    save({"model": MakesAFolder(tmp_path / "ran")}, model := tmp_path / "detector.pt")
    with pytest.raises(InputError, match=r"detector\.pt is refused.*could run code"), open_detector(model):
        pass
    with pytest.raises(InputError, match=r"detector\.pt is refused"):
        shared_worker.call("train", settings={"pretrained": str(model)}, updates=1, data=tmp_path, folder=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["notes.pt", "notes.onnx"])
def test_another_kind_of_file_is_no_detector(squares, tmp_path, name):
    (tmp_path / name).write_text("Some notes.")
    with pytest.raises(InputError, match=f"{name} is not a YOLO detector"), open_detector(tmp_path / name):
        pass


def test_a_detector_on_a_torchvision_backbone_opens(squares):
    with open_detector(squares.with_name("resnet.pt")) as detector:
        assert len(detector.classes) == 3


@pytest.mark.parametrize("resolution", [0.5, 1, 2, 4])
def test_the_same_view_gives_the_same_parts_at_any_resolution(squares, scene, resolution, caplog):
    image = cv2.resize(scene(*PARTS), None, fx=resolution, fy=resolution, interpolation=cv2.INTER_AREA)
    with open_detector(squares) as detector:
        np.testing.assert_allclose(boxes_from_the_left(detector(image)), BOXES * resolution, atol=0.01)
        upright = detector(image.swapaxes(0, 1))
    np.testing.assert_allclose(boxes_from_the_left(upright), BOXES[:, [1, 0, 3, 2]] * resolution, atol=0.01)
    assert not caplog.text


def test_a_frame_of_another_shape_keeps_its_scale_and_is_warned_of_once(squares, scene, caplog):
    with open_detector(squares) as detector:
        detector(scene(*PARTS, size=(300, 96)), zoom=1)
        assert not caplog.text
        for _ in range(2):
            np.testing.assert_allclose(boxes_from_the_left(detector(scene(*PARTS, size=(300, 96)))), BOXES, atol=0.01)
    assert caplog.text.count("300×96, and the detector's training frames were 160×96") == 1


def test_an_explicit_zoom_stands_as_given(squares, scene):
    with open_detector(squares) as detector:
        found = detector(scene(*PARTS, size=(320, 192)), 0.4, 1.0)
    np.testing.assert_allclose(boxes_from_the_left(found), BOXES, atol=0.01)


def test_without_one_frame_size_the_scale_is_kept_and_doubted():
    scale = Scale(zoom=0.5, frame_size=None, frame_side=800)
    assert (scale.zoom_for((1600, 1200)), scale.doubt((800, 600))) == (0.5, None)
    assert "--zoom=0.5" in scale.doubt((1600, 1200))


def test_a_path_and_deep_arrays_give_the_same_boxes(squares, scene, tmp_path):
    write_image(tmp_path / "a.png", image := scene(*PARTS))
    with open_detector(squares) as detector:
        for given in (tmp_path / "a.png", str(tmp_path / "a.png"), image * np.uint16(16), image / 255):
            np.testing.assert_allclose(boxes_from_the_left(detector(given)), BOXES, atol=0.01)


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: grey,
        lambda grey: np.dstack([grey] * 4),
        lambda grey: Image.fromarray(grey).convert("P"),
        lambda grey: grey * np.uint16(257),
        lambda grey: (grey / 255 * 1023).round().astype(np.int32),
        lambda grey: (grey / 255).astype(np.float16),
        lambda grey: grey.astype(np.float32),
    ],
)
def test_every_depth_and_layout_becomes_the_same_8_bits(convert):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    np.testing.assert_array_equal(as_rgb(convert(grey), 0), np.dstack([grey] * 3), strict=True)


def test_a_dark_frame_takes_the_white_of_the_detectors_camera():
    assert as_rgb(np.full((4, 4), 800, np.uint16), 4095).max() == 50


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((8, 8, 3), -0.5), "white is unknown"),
        (np.full((8, 8, 3), 1.5), "white is unknown"),
        (np.full((8, 8, 3), np.nan), "white is unknown"),
        (np.zeros((3, 8, 8), np.uint8), "shape is"),
        (None, "shape is"),
        ("no-such.png", "no-such.png cannot be read"),
    ],
)
def test_what_is_no_image_is_refused(image, message):
    with pytest.raises(InputError, match=message):
        as_rgb(image, 0)
