import numpy as np
import pytest
from cad2real.data import read_dataset
from cad2real.data.instances import Instances
from cad2real.detection_bridge.self_training.agreement import agreement
from cad2real.detection_bridge.self_training.proposals import Proposals, fused, stored_proposals
from cad2real.detection_bridge.self_training.pseudo_labels import (
    PseudoLabels,
    Thresholds,
    filter_pseudo_labels,
    naming_thresholds,
    valley,
)
from cad2real.launch import load_config
from hypothesis import given
from hypothesis import strategies as st

DEFAULTS = load_config().pseudo_labels
RULE = Thresholds(0.9, *(DEFAULTS[name] for name in Thresholds._fields[1:]))._replace(expected=1)


def photo(*scored):
    """Boxes that lie apart, each given as its objectness and its class of three."""
    scores, kinds = np.reshape(sorted(scored, reverse=True), (-1, 2)).T
    return Proposals(20.0 * np.arange(len(scores))[:, None] + [0, 0, 10, 10], scores, np.eye(3)[kinds.astype(int)])


def counts(photos):
    return {(len(labels.parts.boxes), len(labels.ignored)) for labels in filter_pseudo_labels(photos, RULE)}


def test_faint_boxes_are_ignored_among_many_parts_and_background_among_few():
    faint = [(0.5 - 0.01 * i, 0) for i in range(10)]
    assert counts([photo(*[(0.9, 0)] * 10, *faint)] * 5) == {(10, 10)}
    assert counts([photo((0.9, 0), (0.9, 0), *faint)] * 5) == {(2, 4)}


def test_a_class_that_comes_singly_gets_one_label_and_what_is_far_behind_it_is_background():
    mixed = photo((0.9, 0), (0.85, 0), (0.4, 0), (0.9, 1), (0.85, 1), (0.4, 1))
    labels = filter_pseudo_labels([mixed, *[photo((0.9, 0), (0.9, 1), (0.9, 1))] * 9], RULE)[0]
    assert labels.parts.classes.sum(axis=0).tolist() == [1, 2, 0]
    ignored = mixed.select(np.isin(mixed.boxes[:, 0], labels.ignored[:, 0]))
    assert (ignored.objectness.tolist(), ignored.classes.argmax(axis=1).tolist()) == ([0.85, 0.4], [0, 1])


def test_a_faint_box_is_labelled_if_most_photos_show_one_of_its_class_and_not_if_few_do():
    photos = [photo((0.5, 0), (0.5, 1)), *[photo((0.9, 0))] * 16, *[photo((0.9, 0), (0.9, 1))] * 4]
    for expected, classes in ((0.5, [0]), (1, [])):
        labels = filter_pseudo_labels(photos, RULE._replace(expected=expected))[0]
        assert labels.parts.classes.argmax(axis=1).tolist() == classes


@pytest.mark.parametrize(("beside_the_part", "labelled"), [(0.2, 1), (0.52, 0)])
def test_clutter_is_not_labelled_in_a_photo_that_lacks_the_part(beside_the_part, labelled):
    photos = [*[photo((0.5, 0))] * 8, *[photo((0.9, 0), (beside_the_part, 0))] * 12]
    assert len(filter_pseudo_labels(photos, RULE._replace(expected=0.5))[0].parts.boxes) == labelled


def test_the_threshold_falls_to_the_gap_between_parts_and_clutter_if_there_is_one():
    rng = np.random.default_rng(0)
    clutter = 0.1 + rng.exponential(0.1, 3000).clip(max=0.8)
    assert 0.45 < valley(np.append(clutter, rng.normal(0.8, 0.1, 1000))) < 0.65
    assert valley(clutter) == np.inf


def test_a_weaker_class_is_labelled_and_one_that_no_photo_shows_is_not():
    for labels in filter_pseudo_labels([photo((0.9, 0), (0.7, 1), (0.35, 2))] * 5, RULE):
        assert labels.parts.classes.argmax(axis=1).tolist() == [0, 1]


def test_the_best_box_of_a_class_is_never_background():
    (labels,) = filter_pseudo_labels([photo((0.9, 0), (0.25, 0), (0.2, 1))], RULE._replace(ignored=0))
    assert (labels.parts.boxes[:, 0].tolist(), labels.ignored[:, 0].tolist()) == ([0], [40])


def test_photos_with_only_faint_boxes_or_none_get_no_labels():
    assert {labels for labels, _ in counts([photo((0.25, 0)), photo()])} == {0}
    assert not filter_pseudo_labels([photo((0.25, 0))] * 9, RULE._replace(expected=0.5))[0].parts.boxes.size


def test_a_piece_of_a_part_is_neither_labelled_nor_ignored():
    found = Proposals(np.array([[0, 0, 40, 20], [2, 2, 20, 18.0]]), np.array([0.9, 0.7]), np.eye(3)[[0, 0]])
    assert counts([found]) == {(1, 0)}


@given(st.lists(st.lists(st.tuples(st.floats(0.01, 1), st.integers(0, 2)), max_size=8), min_size=1, max_size=5))
def test_no_box_is_both_a_label_and_ignored_and_no_label_is_under_the_least(photos):
    for labels in filter_pseudo_labels([photo(*scored) for scored in photos], RULE):
        assert not set(labels.parts.boxes[:, 0]) & set(labels.ignored[:, 0])
        assert (labels.parts.objectness >= RULE.least).all()


def test_a_part_of_doubtful_class_becomes_an_ignore_region(photos):
    parts = photo((0.9, 0), (0.9, 0))._replace(classes=np.array([[0.1, 0.9, 0], [0.5, 0.5, 0]]))
    frame = PseudoLabels(parts, np.zeros((0, 4))).on(read_dataset(photos).frames[0], "abc", np.full(3, 0.7))
    assert (frame.labelled, frame.names, frame.ignored.tolist()) == (True, ("b",), [[20, 20, 30, 30]])


def test_a_class_that_is_never_certain_still_gets_labels_unless_it_is_under_even_odds():
    classes = np.repeat([[0.9, 0.1, 0], [0.2, 0.6, 0.2], [0.3, 0.3, 0.4]], 4, axis=0)
    assert naming_thresholds(classes, 0.7).tolist() == [0.7, 0.6, 0.45]


def test_views_that_name_a_part_differently_still_find_it_and_a_view_that_misses_it_counts():
    merged = fused([photo((0.8, 0)), photo((0.8, 1), (0.6, 2))])
    assert merged.objectness == pytest.approx([0.8, 0.3])
    np.testing.assert_allclose(merged.classes, [[0.5, 0.5, 0], [0, 0, 1]])


def test_stored_proposals_come_back_whole_and_are_made_again_only_for_another_key(tmp_path):
    made = {"a/b": photo((0.9, 1)), "empty": photo()}
    stored_proposals(tmp_path, "one", lambda _: made)
    np.testing.assert_equal(stored_proposals(tmp_path, "one", lambda _: {}), made)
    assert stored_proposals(tmp_path, "two", lambda _: {}) == {}


def test_agreement_is_low_for_a_class_that_the_teacher_names_otherwise():
    teachers = photo((0.9, 0), (0.9, 0))
    rows = agreement([Instances(boxes=teachers.boxes, names=("a", "b"), scores=np.ones(2))], [teachers], "abc")
    assert [row["agreement"] for row in rows.values()] == [0.5, 0, None]
    assert [row["confused_with"] for row in rows.values()] == [[], ["a"], []]
