import contextlib

import numpy as np
import pytest
from cad2real.data import Sample, read_dataset
from cad2real.data.dataset import write_sample
from cad2real.detection_bridge import prelabel, prelabelling
from cad2real.detection_bridge.accuracy import Detections
from cad2real.detection_bridge.prelabelling import Calibration, calibrate

ASSUMED = Calibration(1.0, (16.0, 128.0))


@pytest.mark.parametrize("part_px", [15, 60, 400])
def test_calibration_brackets_the_size_and_shrinks_large_parts(part_px):
    boxes = 0.9 * part_px * np.array([[0, 0, 2, 0.3], [0, 0, 0.4, 0.5]] * 3)
    result = calibrate([Detections(boxes, np.array(["rod", "nut"] * 3), np.ones(6))], {"rod": 2.0, "nut": 0.5})
    assert result.part_px[0] < part_px * result.zoom < result.part_px[1] < 2 * result.part_px[0]
    assert result.zoom == min(80 / part_px, 1)


def prelabelled(tmp_path, monkeypatch, image, detector):
    write_sample(tmp_path / "photos", "a", Sample(image), None)
    (tmp_path / "model.pt").touch()
    monkeypatch.setattr(prelabelling, "open_detector", lambda _: contextlib.nullcontext(detector))
    options = {"diameters": {"nut": 1.0}, "assumed": ASSUMED, "measure": True, "sure": 0.4, "doubtful": 0.1}
    calibration = prelabel(tmp_path / "model.pt", read_dataset(tmp_path / "photos"), tmp_path / "out", **options)
    return calibration, read_dataset(tmp_path / "out").frames[0]


def test_sure_boxes_become_labels_and_doubtful_ones_are_painted_out(tmp_path, monkeypatch):
    image = np.zeros((100, 100, 3), np.uint8)
    image[10:30, 10:30] = image[60:80, 60:80] = 255
    boxes = np.array([[10.0, 10, 30, 30], [12, 12, 22, 28], [60, 60, 80, 80]])
    found = Detections(boxes, np.array(["nut"] * 3), np.array([0.9, 0.5, 0.2]))
    calibration, frame = prelabelled(tmp_path, monkeypatch, image, lambda *_: found)
    np.testing.assert_allclose(frame.boxes, boxes[:1], atol=0.01)
    assert (frame.load().image[20, 20, 0], frame.load().image[70, 70, 0] < 20, calibration) == (255, True, ASSUMED)


def test_a_photo_where_nothing_is_found_stays_unlabelled(tmp_path, monkeypatch):
    nothing = Detections(np.zeros((0, 4)), np.array([], str), np.zeros(0))
    assert not prelabelled(tmp_path, monkeypatch, np.zeros((50, 50, 3), np.uint8), lambda *_: nothing)[1].labelled


def test_parts_too_large_for_the_scout_are_found_in_a_smaller_copy(tmp_path, monkeypatch):
    def detector(image, confidence, zoom):
        boxes = np.array([[300.0 * i + 9, 9, 300 * i + 297, 297] for i in range(5)])
        return Detections(boxes, np.array(["nut"] * 5), np.full(5, 0.9 if zoom == 0.25 else 0.0)).above(confidence)

    calibration, frame = prelabelled(tmp_path, monkeypatch, np.zeros((400, 1600, 3), np.uint8), detector)
    assert (calibration.zoom, frame.size, len(frame.boxes)) == (0.5, (800, 200), 5)
