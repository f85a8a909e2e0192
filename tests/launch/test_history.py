"""When a run may update the last whole one, and what it says has changed."""

import pytest
from cad2real.launch.pipeline.history import Base, Given, base_to_update, note_base

PHOTOS = dict.fromkeys("abcdef", "same")
FIRST = Given("cad", ["nut"], {"seed": "0"}, PHOTOS, PHOTOS)
RELABELLED = FIRST._replace(labels=PHOTOS | {"a": "other"})


@pytest.fixture
def work(tmp_path):
    for name in ("detector", "translator", "translated"):
        (tmp_path / "round" / name).mkdir(parents=True)
    stages = {"default": "round/detector"}, ["round/detector"], "round/translator", ["round/translated"]
    note_base(tmp_path, Base(FIRST, 1.0, *stages))
    return tmp_path


@pytest.mark.parametrize(
    ("given", "updates", "changes"),
    [
        (FIRST, False, []),
        (RELABELLED, True, ["photos with other labels: 1"]),
        (FIRST._replace(pixels=dict.fromkeys("abcde", "same")), False, ["photos removed: 1"]),
        (FIRST._replace(pixels=PHOTOS | {"g": "new"}), True, ["photos added or replaced: 1"]),
        (FIRST._replace(pixels=dict.fromkeys(PHOTOS, "other")), False, ["photos added or replaced: 6"]),
        (RELABELLED._replace(parts="other"), False, ["photos with other labels: 1", "the parts' files"]),
        (FIRST._replace(parts="other", classes=["nut", "pin"]), False, ["class added: pin"]),
        (RELABELLED._replace(settings={"seed": "1"}), False, ["photos with other labels: 1", "settings: seed"]),
    ],
)
def test_only_a_change_in_a_few_photos_is_an_update(work, given, updates, changes):
    assert (bool(base_to_update(work, given, {"default"}, 0.34)), list(given.changes(FIRST))) == (updates, changes)


def test_there_is_no_update_without_every_arm_and_stage_of_the_whole_run(work):
    assert not base_to_update(work, RELABELLED, {"default", "baseline"}, 0.34)
    (work / "round/translated").rmdir()
    assert not base_to_update(work, RELABELLED, {"default"}, 0.34)
