"""What the detector is given to train on, from photos with and without labels."""

from dataclasses import replace

import numpy as np
import pytest
from cad2real.data import read_dataset
from cad2real.data.folders import write_json
from cad2real.launch.pipeline.arms import photo_sources, translation_sources
from cad2real.launch.pipeline.inputs import read_inputs
from cad2real.launch.pipeline.stages import Clock, Stages
from cad2real.launch.pipeline.unpaired import Prepared, round_sources


def shares(*groups):
    return [(len(source.images.frames), round(source.share, 3)) for sources in groups for source in sources]


@pytest.mark.parametrize(("labelled", "expected"), [(0, [(6, 0.3)]), (2, [(2, 0.1), (4, 0.18)]), (6, [(6, 0.3)])])
def test_photos_get_a_share_by_their_number(renders, tiny, labelled, expected):
    photos = read_dataset(renders)
    own, others = replace(photos, frames=photos.frames[:labelled]), replace(photos, frames=photos.frames[labelled:])
    assert shares(*photo_sources(own, others, tiny().shares)) == expected


def test_photos_of_no_parts_do_not_swell_the_share_of_a_labelled_one(renders, tiny):
    photos = read_dataset(renders)
    first, *others = photos.frames
    empty = (replace(frame, boxes=np.zeros((0, 4)), names=(), mask_path=None) for frame in others)
    assert shares(*photo_sources(replace(photos, frames=(first, *empty)), photos.thinned(0), tiny().shares)) == [
        (6, 0.1)
    ]


@pytest.mark.parametrize(
    ("kept", "uses", "used"),
    [(6, ("renders", "translated"), 1), (5, ("renders", "translated"), 0), (2, ("translated", "photos"), 1)],
)
def test_translations_that_often_fail_the_gate_are_left_out_if_there_are_renders(
    renders, tiny, tmp_path, kept, uses, used
):
    write_json(tmp_path / "gate.json", {"kept": kept, "rejected": [{}] * (8 - kept)})
    config = tiny()
    config.arms.default = uses
    assert len(translation_sources(replace(read_dataset(renders), root=tmp_path), config)) == used


@pytest.mark.parametrize(("recipe", "kinds"), [("default", 2), ("rdb_cyclegan_small", 1)])
def test_rendered_parts_are_mixed_into_photos_only_for_an_arm_that_trains_on_renders(
    renders, tiny, tmp_path, recipe, kinds
):
    config, photos = tiny(recipe), read_dataset(renders)
    stages = Stages(config, read_inputs(None, renders, renders, None, None, config), Clock())
    sources = round_sources(stages, Prepared(None, 1, photos, photos), photos, tmp_path, pseudo_labels=True)
    assert (len(sources["photos"]), len(sources["labelled"])) == (kinds, 1)
