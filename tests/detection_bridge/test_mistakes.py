"""`evaluate`, on photos whose labels disagree with the hand-made detector in known ways."""

import json
import re

import numpy as np
import pytest
from cad2real.data.dataset import write_classes, write_sample
from cad2real.data.drawing import draw_boxes
from cad2real.data.instances import Instances
from cad2real.data.sample import Sample
from cad2real.detection_bridge.mistakes import analyse
from cad2real.launch import evaluate
from cad2real.launch.cli import main

QUESTIONS = ["Can I use it", "What does it miss", "Which confidence", "How far off", "How fast"]


@pytest.fixture
def labelled(scene, tmp_path):
    """Three parts are found, one has the wrong class, two are missed, and one square has no label."""
    red, green, far = ("red", 11, 11), ("green", 61, 41), ("red", 121, 61)
    photos = {
        "right": ([red, green], [red, green]),
        "<b>confused": ([red, green], [red, ("red", 61, 41), far, ("green", 121, 11)]),
        "empty": ([green], []),
    }
    for name, (drawn, labels) in photos.items():
        boxes = np.array([[x, y, x + 24, y + 24] for _, x, y in labels]).reshape(-1, 4)
        sample = Sample(scene(*drawn), boxes=boxes, names=tuple(colour for colour, *_ in labels))
        write_sample(tmp_path / "test", name, sample, ["green", "red"])
    write_classes(tmp_path / "test", ["Green", "red"])
    return tmp_path / "test"


def test_the_command_gives_the_figures_and_a_report(squares, labelled, tmp_path, capsys):
    assert main(["evaluate", f"--model={squares}", f"--test={labelled}", f"--out={tmp_path}/out", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results == json.loads((tmp_path / "out/results.json").read_text())
    assert results["confusion"] == {"classes": ["red", "green"], "matrix": [[2, 1, 1], [0, 1, 1], [0, 1, 0]]}
    assert [results[key] for key in ("precision", "recall", "count_error")] == pytest.approx([2 / 3, 0.5, 1])
    assert results["per_class"]["red"]["map50"] == pytest.approx(51 / 101)
    assert results["thresholds"][3] == {
        "confidence": 0.4,
        "misses_per_frame": 1,
        "false_alarms_per_frame": 2 / 3,
        "count_error": 1,
        "flawless_photos": 1,
    }
    page = (tmp_path / "out/report.html").read_text()
    assert re.findall("<h2>(" + "|".join(QUESTIONS) + ")", page) == QUESTIONS
    assert all(
        text in page for text in ("Not yet", "(3 of 6)", "red found as green (1)", "contains 3 of your test photos")
    )
    assert (page.count("data:image/jpeg"), "&lt;b&gt;confused" in page, "<b>confused" in page) == (3, True, False)


def test_a_report_can_leave_the_photos_out_and_take_another_confidence(squares, labelled, tmp_path):
    results = evaluate(squares, labelled, tmp_path / "out", photos=False, confidence=1)
    assert (results["recall"], results["counts"]["found"], results["map50"] > 0.3) == (0, 0, True)
    assert "image/jpeg" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("classes", "flag", "message"),
    [
        ("nut bolt", "--out={tmp}/out", "none of them is among ['red', 'green']"),
        ("green red", "--out={tmp}", "already holds other things"),
        ("green red", "--out={tmp}/test/out", "lies in the input"),
        ("green red", "--confidence=40", "from 0 to 1"),
        ("green red", "--zoom=-1", "above 0"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(squares, labelled, tmp_path, capsys, classes, flag, message):
    write_classes(labelled, classes.split())
    assert main(["evaluate", f"--model={squares}", f"--test={labelled}", flag.format(tmp=tmp_path)]) == 2
    assert (message in capsys.readouterr().err, list(tmp_path.rglob("out"))) == (True, [])


def test_misses_rise_and_false_alarms_fall_with_the_confidence():
    """A hit at 0.65, a false alarm at 0.25, and a box at 0.95 in an ignore region."""
    part = np.array([[0, 0, 10, 10.0]])
    frame = Instances(boxes=part, names=("nut",), ignored=part + 50)
    found = Instances(
        boxes=np.vstack([part + 50, part, part + 20]), names=("nut",) * 3, scores=np.array([0.95, 0.65, 0.25])
    )
    rows = analyse([found], [frame], ["nut"], 0.4)["thresholds"]
    assert [row["misses_per_frame"] for row in rows] == [0] * 6 + [1] * 3
    assert [row["false_alarms_per_frame"] for row in rows] == [1] * 2 + [0] * 7


@pytest.mark.parametrize("top", [0, 40])
def test_boxes_of_one_colour_are_told_apart_by_their_names(scene, top):
    """The eighth class has the first one's colour."""
    classes, box = [f"größe {number}" for number in range(8)], np.array([[140, top, 160, top + 24]])
    first, eighth = (Sample(scene(), boxes=box, names=(name,)) for name in (classes[0], classes[7]))
    assert np.array_equal(draw_boxes(first, classes, named=False), draw_boxes(eighth, classes, named=False))
    assert not np.array_equal(draw_boxes(first, classes), draw_boxes(eighth, classes))
