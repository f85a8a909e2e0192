import contextlib

import numpy as np
from cad2real.data import Sample, read_dataset
from cad2real.data.dataset import write_sample
from cad2real.data.folders import read_json
from cad2real.detection_bridge import prelabel, prelabelling
from cad2real.detection_bridge.accuracy import Detections
from cad2real.detection_bridge.calibration import Calibration
from cad2real.detection_bridge.verdicts import fused, judge

ASSUMED = Calibration(1.0, (16.0, 128.0))


def prelabelled(tmp_path, monkeypatch, image, detector):
    for name in "abc":
        write_sample(tmp_path / "photos", name, Sample(image), None)
    detector.zoom, detector.classes = 1.0, ["nut"]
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


def test_photos_with_few_certain_boxes_are_kept_only_as_backdrops(tmp_path, monkeypatch):
    image = np.zeros((100, 400, 3), np.uint8)
    image[10:40, 10:40] = image[10:40, 60:90] = image[80:, :20] = 255
    found = nuts((10, 30, 0.9), *((60 + 50 * i, 30, 0.5) for i in range(4)))
    frame = prelabelled(tmp_path, monkeypatch, image, lambda *_: found)[1]
    np.testing.assert_allclose(frame.boxes, [[360, 60, 390, 90]], atol=0.01)
    certain, unsure, clutter = frame.load().image[[75, 75, 10], [375, 325, 390], 0]
    assert (certain, unsure < 50, clutter) == (255, True, 255)
    assert read_json(tmp_path / "out/photos.json")["trusted"] is False


def test_a_photo_where_nothing_is_found_stays_unlabelled(tmp_path, monkeypatch):
    nothing = Detections(np.zeros((0, 4)), np.array([], str), np.zeros(0))
    assert not prelabelled(tmp_path, monkeypatch, np.zeros((50, 50, 3), np.uint8), lambda *_: nothing)[1].labelled


def test_parts_too_large_for_the_scout_are_found_in_a_smaller_copy(tmp_path, monkeypatch):
    def detector(image, confidence, zoom):
        boxes = np.array([[300.0 * i + 9, 9, 300 * i + 297, 297] for i in range(5)])
        return Detections(boxes, np.array(["nut"] * 5), np.full(5, 0.9 if 0.19 < zoom < 0.41 else 0.0)).above(
            confidence
        )

    calibration, frame = prelabelled(tmp_path, monkeypatch, np.zeros((400, 1600, 3), np.uint8), detector)
    assert (calibration.zoom, frame.size, len(frame.boxes)) == (0.5, (800, 200), 5)


def nuts(*rows):
    """Each row is a left edge, a side and a score."""
    boxes = np.array([[left, 10, left + side, 10 + side] for left, side, _ in rows], float)
    return Detections(boxes, np.array(["nut"] * len(rows)), np.array([row[2] for row in rows]))


def test_a_box_that_one_view_alone_sees_ranks_below_one_that_all_see():
    found = fused([nuts((100, 20, 0.9), (10, 20, 0.6)), nuts((12, 20, 0.6))])
    assert (found.boxes[:, 0].tolist(), found.scores.tolist()) == ([11, 100], [0.6, 0.45])


def test_a_middling_score_is_a_part_if_the_box_is_small_and_clutter_if_it_is_large():
    found = nuts((10, 30, 0.9), (50, 12, 0.2), (100, 30, 0.18), (200, 100, 0.17))
    verdict = judge([found] * 3, [(400, 200)] * 3, 1.0, classes=1, sure=0.3, doubtful=0.08)[0]
    assert (verdict.labels.boxes[:, 0].tolist(), verdict.doubts.boxes[:, 0].tolist()) == ([10, 50], [100])


def test_photos_in_which_nothing_is_certain_get_no_labels():
    verdicts = judge(
        [nuts((10, 30, 0.5), (100, 30, 0.4))] * 20, [(400, 200)] * 20, 1.0, classes=1, sure=0.3, doubtful=0.08
    )
    assert not any(len(verdict.labels.boxes) for verdict in verdicts)


def test_a_detector_that_knows_few_of_the_classes_labels_nothing():
    photos = [nuts((10, 30, 0.9))] * 5, [(400, 200)] * 5, 1.0
    assert [len(judge(*photos, classes, sure=0.3, doubtful=0.08)[0].labels.boxes) for classes in (2, 3)] == [1, 0]
