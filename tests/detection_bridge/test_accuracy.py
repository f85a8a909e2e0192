from dataclasses import replace

import numpy as np
import pytest
from cad2real.data.instances import Instances
from cad2real.detection_bridge import evaluate
from hypothesis import given
from hypothesis import strategies as st

A, B, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]


def frame(*boxes, name="nut"):
    return Instances(boxes=np.reshape(boxes, (-1, 4)), names=(name,) * len(boxes))


def found(*boxes, name="nut"):
    return Instances(
        boxes=np.reshape(boxes, (-1, 4)),
        names=(name,) * len(boxes),
        scores=np.linspace(0.9, 0.5, len(boxes)),
    )


def test_a_worked_example():
    """Hit, double, miss, hit: precision is 1 up to recall 0.5 (51 of the 101 points), and 0.5 from there."""
    scores = evaluate([found(A, A, FAR, B)], [frame(A, B)])
    assert scores["map50"] == pytest.approx((51 + 50 * 0.5) / 101)
    assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx((0.5, 1, 2 / 3))


def test_a_loose_box_counts_at_low_thresholds_only():
    scores = evaluate([found([0, 0, 10, 7.2])], [frame(A)])
    assert (scores["map50"], scores["map50_95"]) == pytest.approx((1, 0.5))


def test_the_wrong_class_or_nothing_scores_zero():
    assert evaluate([found(A, name="pin"), found()], [frame(A), frame(B)])["map50"] == 0


@given(st.integers(0, 999))
def test_labels_score_one_and_alarms_on_an_empty_photo_cost(seed):
    corners = np.random.default_rng(seed).uniform(0, 100, (5, 2))
    boxes = np.hstack([corners, corners + 9])
    assert evaluate([found(*boxes), found()], [frame(*boxes), frame()])["map50_95"] == 1
    assert evaluate([found(*boxes), found(A)], [frame(*boxes), frame()])["map50_95"] < 1


def test_false_alarms_are_the_confident_boxes_on_photos_of_no_parts():
    faint = replace(found(A), scores=np.array([0.1]))
    assert evaluate([found(A, FAR), found(A, B, FAR), faint], [frame(A), frame(), frame()])["false_alarms"] == 1.5
    assert "false_alarms" not in evaluate([found(A, FAR)], [frame(A)])
