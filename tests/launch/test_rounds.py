"""What the detector is given to train on, from photos with and without labels."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from cad2real.detection_bridge.evaluation import Detections
from cad2real.detection_bridge.self_training import prelabelling
from cad2real.launch.pipeline.chain import _Chain
from cad2real.launch.pipeline.inputs import read_inputs
from cad2real.launch.pipeline.rounds import Clock, Round


def scout_of(inputs, unsure, tmp_path, monkeypatch):
    """On every photo it is certain of two boxes."""
    corners = 4 + 14.0 * np.argwhere(np.ones((4, 4)))[: 2 + unsure]
    names = np.resize(list(inputs.diameters), len(corners))
    found = Detections(np.hstack([corners, corners + 10]), names, np.array([0.9] * 2 + [0.5] * unsure))

    def scout(*_):
        return found

    scout.zoom, scout.classes = 1.0, list(inputs.diameters)
    monkeypatch.setattr(prelabelling, "open_detector", lambda _: contextlib.nullcontext(scout))
    (tmp_path / "scout.pt").touch()
    return tmp_path / "scout.pt"


@pytest.mark.parametrize(
    ("labelled", "unsure", "expected"),
    [(0, 0, [(6, 0.3)]), (2, 0, [(2, 0.1), (4, 0.18)]), (6, 0, [(6, 0.3)]), (0, 9, []), (2, 9, [(2, 0.1)])],
)
def test_photos_get_a_share_by_their_number_and_none_if_their_boxes_are_unsure(
    renders, tiny, tmp_path, monkeypatch, labelled, unsure, expected
):
    config = tiny()
    inputs = read_inputs(None, renders, renders, None, None, config)
    inputs = replace(inputs, photos=inputs.photos.keeping_labels(labelled))
    data = Round(config, inputs, tmp_path / "round", Clock(), None, scout_of(inputs, unsure, tmp_path, monkeypatch))
    photos = _Chain(config, inputs, tmp_path)._sources(data).get("photos", [])
    assert [(len(source.images.frames), round(source.share, 3)) for source in photos] == expected


def test_photos_of_no_parts_do_not_swell_the_share_of_a_labelled_one(renders, tiny, tmp_path):
    config = tiny()
    inputs = read_inputs(None, renders, renders, None, None, config)
    first, *others = inputs.photos.frames
    empty = (replace(frame, boxes=np.zeros((0, 4)), names=(), mask_path=None) for frame in others)
    inputs = replace(inputs, photos=replace(inputs.photos, frames=(first, *empty)))
    (photos,) = _Chain(config, inputs, tmp_path)._sources(Round(config, inputs, tmp_path / "round", Clock()))["photos"]
    assert (len(photos.images.frames), photos.share) == (6, 0.1)


@pytest.mark.parametrize(("unsure", "expected"), [(0, [("2", 0)]), (9, [("2", 0), ("1", 0.5)])])
def test_a_last_round_that_distrusts_the_photos_takes_up_the_first_rounds_renders(
    cad, photos, tiny, tmp_path, monkeypatch, unsure, expected
):
    config = tiny(render__count=2)
    inputs = read_inputs(cad, None, photos, None, None, config)
    first = Round(config, inputs, tmp_path / "1", Clock())
    last = Round(config, inputs, tmp_path / "2", Clock(), first, scout_of(inputs, unsure, tmp_path, monkeypatch))
    renders = _Chain(config, inputs, tmp_path)._sources(last)["renders"]
    assert [(source.images.root.parent.name, source.share) for source in renders] == expected
