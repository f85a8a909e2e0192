import contextlib

import numpy as np
import pytest
from cad2real.data import Sample, read_dataset
from cad2real.data.dataset import write_sample
from cad2real.data.folders import read_json
from cad2real.detection_bridge import prelabel
from cad2real.detection_bridge.evaluation import Detections
from cad2real.detection_bridge.self_training import prelabelling
from cad2real.detection_bridge.self_training.calibration import Calibration
from cad2real.detection_bridge.self_training.suggestions import suggest
from cad2real.detection_bridge.self_training.verdicts import are_trusted, fused, judge

ASSUMED = Calibration(1.0, (16.0, 128.0))


def prelabelled(tmp_path, monkeypatch, image, detector, **more):
    for name in "abc":
        write_sample(tmp_path / "photos", name, Sample(image), None)
    detector.zoom, detector.classes = 1.0, ["nut"]
    (tmp_path / "model.pt").touch()
    monkeypatch.setattr(prelabelling, "open_detector", lambda _: contextlib.nullcontext(detector))
    options = {"diameters": {"nut": 1.0}, "assumed": ASSUMED, "measure": True, "sure": 0.4, "doubtful": 0.1} | more
    calibration = prelabel(tmp_path / "model.pt", read_dataset(tmp_path / "photos"), tmp_path / "out", **options)
    return calibration, read_dataset(tmp_path / "out").frames[0]


def test_sure_boxes_become_labels_and_doubtful_ones_are_painted_out(tmp_path, monkeypatch):
    image = np.zeros((100, 100, 3), np.uint8)
    image[10:30, 10:30] = image[60:80, 60:80] = 255
    boxes = np.array([[10.0, 10, 30, 30], [12, 12, 22, 28], [60, 60, 80, 80]])
    found = Detections(boxes, np.array(["nut"] * 3), np.array([0.9, 0.5, 0.2]))
    calibration, frame = prelabelled(tmp_path, monkeypatch, image, lambda *_: found)
    np.testing.assert_allclose(frame.boxes, boxes[:1], atol=0.01)
    assert (frame.load().image[20, 20, 0], frame.load().image[70, 70, 0] < 20, calibration.boxes) == (255, True, 3)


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


@pytest.mark.parametrize(("score", "zoom"), [(0.9, 2), (0.5, 1)])
def test_the_photos_are_enlarged_for_tiny_parts_but_not_for_specks_of_clutter(tmp_path, monkeypatch, score, zoom):
    def detector(image, confidence, zoom):
        return nuts((10, 10, 0.9), *((30 + 20 * i, 10, score) for i in range(9))).above(confidence if zoom > 1.5 else 1)

    monkeypatch.setattr(prelabelling, "_VIEWS", (1,))
    assert prelabelled(tmp_path, monkeypatch, np.zeros((50, 300, 3), np.uint8), detector)[0].zoom == zoom


@pytest.mark.parametrize(("side", "unsure", "covers"), [(40, 0, False), (40, 4, True), (150, 4, False)])
def test_untrusted_boxes_may_move_the_last_rounds_sizes_but_not_narrow_them(
    tmp_path, monkeypatch, side, unsure, covers
):
    found = nuts((10, side, 0.9), *((200 * i, 30, 0.5) for i in range(1, unsure + 1)))
    image = np.zeros((200, 900, 3), np.uint8)
    calibration = prelabelled(tmp_path, monkeypatch, image, lambda *_: found, safe_px=(16, 128))[0]
    low, high = np.divide(calibration.part_px, calibration.zoom)
    assert (low < side < high, low <= 16 and high >= 128) == (True, covers)


def test_a_prelabel_file_counts_as_a_label_once_it_is_corrected_or_verified(tmp_path, monkeypatch):
    prelabelled(tmp_path, monkeypatch, np.zeros((50, 90, 3), np.uint8), lambda *_: nuts((10.4, 30, 0.9)))
    photos = (tmp_path / "photos").resolve()
    listed = suggest(tmp_path / "model.pt", read_dataset(photos), tmp_path / "prelabels", 0.3, 0.1)
    assert listed == [f"images/{name}.png" for name in "abc"]
    for name, edit in {"a": ("", ""), "b": ("<xmin>10", "<xmin>11"), "c": ('"no"', '"yes"')}.items():
        (photos / f"images/{name}.xml").write_text((tmp_path / f"prelabels/{name}.xml").read_text().replace(*edit))
    used = read_dataset(photos).without_uncorrected()
    assert [frame.labelled for frame in used.frames] == [False, True, True]
    assert "1 pre-label files" in str(used.problems[-1])


def nuts(*rows):
    """Each row is a left edge, a side and a score."""
    boxes = np.array([[left, 10, left + side, 10 + side] for left, side, _ in rows], float)
    return Detections(boxes, np.array(["nut"] * len(rows)), np.array([row[2] for row in rows]))


def test_a_box_that_one_view_alone_sees_ranks_below_one_that_all_see():
    found = fused([nuts((100, 20, 0.9), (10, 20, 0.6)), nuts((12, 20, 0.6))])
    assert (found.boxes[:, 0].tolist(), found.scores.tolist()) == ([11, 100], [0.6, 0.45])


def test_a_middling_score_is_a_part_if_the_box_is_small_and_clutter_if_it_is_large():
    found = nuts((10, 30, 0.9), (50, 12, 0.2), (100, 30, 0.18), (200, 100, 0.17))
    verdict = judge([found] * 3, [(400, 200)] * 3, 1.0, sure=0.3, doubtful=0.08)[0]
    assert (verdict.labels.boxes[:, 0].tolist(), verdict.doubts.boxes[:, 0].tolist()) == ([10, 50], [100])


def test_photos_in_which_nothing_is_certain_get_no_labels():
    verdicts = judge([nuts((10, 30, 0.5), (100, 30, 0.4))] * 20, [(400, 200)] * 20, 1.0, sure=0.3, doubtful=0.08)
    assert not any(len(verdict.labels.boxes) for verdict in verdicts)


def test_a_few_certain_boxes_among_many_photos_are_false_alarms():
    def labels(empty):
        found = [nuts((10, 30, 0.9))] * 5 + [nuts((10, 30, 0.02))] * empty
        return sum(len(verdict.labels.boxes) for verdict in judge(found, [(400, 200)] * len(found), 1.0, 0.3, 0.08))

    assert (labels(20), labels(200)) == (5, 0)


def test_a_detector_that_knows_few_of_the_classes_is_not_trusted():
    verdicts = judge([nuts((10, 30, 0.9))] * 5, [(400, 200)] * 5, 1.0, sure=0.3, doubtful=0.08)
    assert [are_trusted(verdicts, classes) for classes in (2, 3)] == [True, False]


@pytest.mark.parametrize(("score", "count"), [(0.5, 1), (0.8, 2)])
def test_a_box_inside_another_is_a_part_of_its_own_only_if_it_is_certain(score, count):
    verdicts = judge([nuts((10, 90, 0.9), (20, 20, score))] * 3, [(400, 200)] * 3, 1.0, sure=0.3, doubtful=0.08)
    assert len(verdicts[0].labels.boxes) == count
