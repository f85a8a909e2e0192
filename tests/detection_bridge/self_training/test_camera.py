from dataclasses import replace

import numpy as np
import pytest
import trimesh
from cad2real.data import read_dataset
from cad2real.data.rendering.arrangement import Arrangement
from cad2real.data.rendering.bodies import make_body
from cad2real.data.rendering.renderer import Renderer
from cad2real.data.sample import Sample
from cad2real.detection_bridge.self_training.camera import BoxModel, CameraFit, Placed
from cad2real.detection_bridge.self_training.proposals import Proposals
from cad2real.detection_bridge.self_training.site import find_zoom, likely_elevation, working_zoom

SIZES = {"small": 0.7, "middle": 1.0, "large": 1.4}
ABOVE = CameraFit(50, 0.3, (90, 90))


@pytest.fixture(scope="module")
def parts():
    """Three plates that lie flat, and differ in size alone."""
    plate = trimesh.creation.box((2, 1, 0.1))
    body = make_body("", plate.vertices, plate.faces)
    flat = replace(body, downs=np.array([[1.0, 0, 0]]), down_odds=np.ones(1))  # x is its thinnest axis
    return {name: [flat.scaled(size / body.diameter)] for name, size in SIZES.items()}


def seen(parts, part_px, aligned=(0, 0)):
    """The whole boxes in some renders, and their classes."""
    named = {name: [replace(body, name=name)] for name, (body,) in parts.items()}
    side = int(5 * part_px[1])
    renderer = Renderer(named, [], [], (side, side), False, part_px, (90, 90), 0, Arrangement(0, aligned))
    samples = [renderer.render(index) for index in range(12)]
    placed = Placed.of(np.vstack([sample.boxes for sample in samples]), (side, side))
    kinds = np.array([list(SIZES).index(name) for sample in samples for name in sample.names])
    return Placed(*(values[~placed.cut] for values in placed)), kinds[~placed.cut]


@pytest.mark.parametrize("scale", [22, 60])
def test_a_fixed_camera_is_measured_and_names_parts_by_size_though_their_look_misleads(parts, scale):
    model, (placed, kinds) = BoxModel(parts), seen(parts, (scale, scale))
    look = np.tile([0.9, 0.05, 0.05], (len(kinds), 1))
    camera = model.fit(placed, look, ABOVE)
    assert (camera.scale, camera.spread <= 0.07) == (pytest.approx(scale, rel=0.08), True)
    assert np.mean(model.namer(camera)(placed, look).argmax(axis=1) == kinds) > 0.9


def test_a_moving_camera_gets_a_wide_spread(parts):
    one = {"middle": parts["middle"]}
    placed, kinds = seen(one, (40, 40))
    moved = placed._replace(boxes=placed.boxes * np.random.default_rng(0).lognormal(0, 0.22, (len(kinds), 1)))
    assert BoxModel(one).fit(moved, np.ones((len(kinds), 1)), ABOVE).spread == 0.22


def test_parts_that_lie_across_the_frame_are_seen_to(parts):
    placed, kinds = seen(parts, (40, 40), aligned=(1, 0))
    assert BoxModel(parts).fit(placed, np.eye(3)[kinds], ABOVE).aligned == (0.75, 0.15)


def test_parts_that_grow_towards_the_frames_edge_are_seen_to(parts):
    placed, kinds = seen(parts, (40, 40))
    grown = placed._replace(boxes=placed.boxes * np.exp(placed.places @ [0, 0.1, 0.3])[:, None])
    assert BoxModel(parts).fit(grown, np.eye(3)[kinds], ABOVE).trend == pytest.approx((0, 0.1, 0.3), abs=0.06)


def test_a_class_that_is_larger_than_its_cad_file_gets_an_offset(parts):
    placed, kinds = seen(parts, (40, 40))
    grown = placed._replace(boxes=placed.boxes * np.exp(0.1 * (kinds == 1))[:, None])
    before, after = (BoxModel(parts).fit(boxes, np.eye(3)[kinds], ABOVE) for boxes in (placed, grown))
    change = np.subtract(after.offsets, before.offsets)
    assert change[1] - change[[0, 2]] == pytest.approx(0.1, abs=0.03)
    assert after.spread == before.spread


def test_a_scale_that_the_user_gives_stands(parts):
    placed, kinds = seen(parts, (40, 40))
    assert BoxModel(parts).fit(placed, np.eye(3)[kinds], ABOVE, scale_known=True).scale == 50


def test_the_likely_tilts_are_kept_within_the_users_range():
    assert likely_elevation(np.array([0, 0, 0, 0.1, 0.4, 0.5]), (15, 90)) == (68, 90)
    assert likely_elevation(np.array([1.0, 0, 0, 0, 0, 0]), (40, 90)) == (40, 40)


@pytest.mark.parametrize(("scale", "zoom"), [(15, 2), (72, 1), (400, 0.18)])
def test_the_working_zoom_brings_parts_to_the_wanted_size(photos, scale, zoom):
    assert working_zoom(scale, SIZES, read_dataset(photos), 72, 320) == zoom


def test_the_zoom_is_that_at_which_parts_are_found_best(photos):
    def propose(view: Sample):
        """One part as wide as the photo, which is clearest at double size."""
        return Proposals(
            np.array([[0, 0, *view.size]], float), np.array([0.9 if view.size[0] == 200 else 0.3]), np.ones((1, 1))
        )

    assert find_zoom(propose, read_dataset(photos), 60) == 0.6
