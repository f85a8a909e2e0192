from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from cad2real.data import Sample, read_cad, read_dataset, render
from cad2real.data.dataset import write_classes, write_sample
from cad2real.data.rendering import shading
from cad2real.data.rendering.backdrops import clear_photos
from cad2real.data.rendering.bodies import make_body, prepare_parts
from cad2real.data.rendering.camera import random_camera
from cad2real.data.rendering.distractors import make_distractors
from cad2real.data.rendering.layout import lay_out
from cad2real.data.rendering.renderer import Renderer
from cad2real.data.rendering.tracing import Scene
from hypothesis import given
from hypothesis import strategies as st


def body(mesh, colours=None):
    made = make_body("part", np.array(mesh.vertices), np.array(mesh.faces), colours)
    return made.scaled(1 / made.diameter)


def renderer(parts, randomized=False, part_px=(30, 30)):
    return Renderer(
        parts, make_distractors(count=3) if randomized else [], [], (96, 64), randomized, part_px, (30, 90), 0
    )


@pytest.fixture(scope="module")
def parts(cad):
    return prepare_parts(read_cad(cad))


@given(st.integers(0, 10_000))
def test_boxes_are_the_bounds_of_the_masks_and_masks_lie_on_the_parts(parts, index):
    sample = renderer(parts).render(index)
    for number, box in enumerate(sample.boxes, start=1):
        rows, columns = np.nonzero(sample.mask == number)
        assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert sample.mask.max() == len(sample.names)
    assert (sample.image[sample.mask > 0] < 200).all()  # the background is 228


def test_the_seed_alone_decides_the_images(cad, renders, tmp_path):
    def digests(out):
        return [frame.digest for frame in read_dataset(out).frames]

    assert digests(render(cad, tmp_path / "a", count=3, size=64, part_px=(20, 30))) == digests(renders)[:3]
    assert not set(digests(render(cad, tmp_path / "b", count=3, size=64, part_px=(20, 30), seed=1))) & set(
        digests(renders)
    )


@pytest.mark.parametrize("part_px", [12, 30])
def test_parts_have_the_size_that_is_asked_for(part_px):
    balls = renderer({"part": [body(trimesh.creation.icosphere(2))]}, part_px=(part_px, part_px))
    boxes = np.concatenate([balls.render(index).boxes for index in range(20)])
    assert np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1)) == pytest.approx(part_px, rel=0.12)


def test_a_render_has_no_more_parts_than_it_may(cad, renders, tmp_path):
    few = render(cad, tmp_path, count=6, size=64, part_px=(20, 30), most_parts=1)
    assert [max(len(f.names) for f in read_dataset(folder).frames) > 1 for folder in (few, renders)] == [False, True]


@pytest.mark.parametrize(("grey", "floor"), [(20, 20), (150, 228)])
def test_a_plain_renders_floor_is_dark_if_the_photos_is_and_never_the_parts_grey(cad, tmp_path, grey, floor):
    write_sample(tmp_path / "photos", "a", Sample(np.full((80, 80, 3), grey, np.uint8)), None)
    options = {"count": 1, "size": 64, "part_px": (20, 30), "most_parts": 1, "look": "plain"}
    (frame,) = read_dataset(render(cad, tmp_path / "renders", real=tmp_path / "photos", **options)).frames
    assert np.median(frame.load().image) == floor


def test_a_ring_lies_flat_and_a_pin_lies_down():
    for mesh, thickness in ((trimesh.creation.annulus(4, 8, 1.5), 0.1), (trimesh.creation.cylinder(3, 40), 0.16)):
        made = body(mesh)
        heights = np.ptp(made.vertices @ made.downs.T, axis=0)
        assert made.down_odds[heights < thickness].sum() > 0.95


def test_a_part_that_is_drawn_on_its_foot_often_stands_on_it_but_none_on_its_tip():
    def standing(mesh):
        made = body(mesh)
        return made.down_odds[made.downs @ made.axes[2] < -0.99].sum()

    bottle = trimesh.creation.revolve([[0, 0], [5, 0], [5, 20], [2, 30], [0, 30]], sections=16)
    assert standing(bottle) > 0.35
    assert standing(bottle.apply_scale([1, -1, -1])) < 0.05


def test_bodies_rest_on_the_floor_or_on_each_other():
    rng, disc = np.random.default_rng(0), body(trimesh.creation.cylinder(10, 3))
    placed = lay_out(rng, [disc] * 25, random_camera(rng, (160, 160), 40, (90, 90)))
    lowest = np.array([item.to_world(disc.vertices)[:, 2].min() for item in placed])
    leaning = np.array([abs(item.rotation[2, 0]) < 0.999 for item in placed])
    assert lowest.min() > -1e-5
    assert (lowest < 0.01).sum() >= 5
    assert (leaning & (lowest < 0.02)).sum() >= 3
    for index, item in enumerate(placed):
        for other in placed[:index]:
            local = (item.to_world(disc.points) - other.position) @ other.rotation
            assert ((abs(local[:, 0]) < 0.04) & (np.hypot(*local[:, 1:].T) < 0.45)).mean() < 0.02


def test_no_distractor_has_the_shape_of_a_part():
    every = make_distractors(count=6)
    left = make_distractors([every[3].scaled(40)], count=6)
    assert [len(body.faces) for body in left] == [len(body.faces) for body in every[:3] + every[4:]]


def test_a_part_casts_its_shadow_away_from_the_lamp():
    rng, ball = np.random.default_rng(1), body(trimesh.creation.icosphere(2))
    camera = random_camera(rng, (160, 160), 20, (90, 90))
    scene, light = Scene(lay_out(rng, [ball], camera), camera), shading.random_lighting(rng, 1.0)
    floor = shading.shade_floor(rng, scene, light, np.ones((160, 160, 3), np.float32), depth=0.7)
    centre, lamp = scene.placed[0].position, light.directions[0]
    step = lamp * centre[2] / lamp[2]
    spots = camera.project(np.stack([centre - step, (centre + step) * [1, 1, 0]])).astype(int).clip(0, 159)
    shadowed, lit = floor[spots[:, 1], spots[:, 0], 0]
    assert shadowed < lit - 0.03
    assert np.median(floor) > 0.99


def test_a_mesh_keeps_its_own_colours(tmp_path):
    mesh = trimesh.creation.icosphere(2)
    mesh.visual.vertex_colors = [200, 20, 20, 255]
    mesh.export(tmp_path / "red.ply")
    red = renderer(prepare_parts(read_cad(tmp_path)), randomized=True)
    r, g, _ = np.concatenate([s.image[s.mask > 0] for s in map(red.render, range(12))]).T.astype(int)
    assert (r > 1.5 * g).mean() > 0.7


def test_some_distractors_have_a_parts_colour():
    mesh = trimesh.creation.icosphere(1)
    green = renderer({"part": [body(mesh, np.tile([0.1, 0.9, 0.1], (len(mesh.faces), 1)))]}, randomized=True)
    green = replace(green, photos=[np.full((64, 96, 3), 128, np.uint8)], part_px=(20, 20))
    beside = [s.image[cv2.dilate(s.mask, np.ones((7, 7))) == 0] for s in map(green.render, range(20))]
    assert sum((g > 2.5 * np.maximum(r, b)).any() for r, g, b in map(np.transpose, beside)) >= 6


def flipped():
    return trimesh.Trimesh(*(lambda m: (m.vertices, m.faces[:, ::-1]))(trimesh.creation.box()))


def opened():
    return trimesh.Trimesh(*(lambda m: (m.vertices, m.faces[:-2]))(trimesh.creation.box()))


def sheet():
    return trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])


def dense():
    return trimesh.creation.icosphere(6)


@pytest.mark.parametrize("make", [flipped, opened, sheet, dense])
@pytest.mark.parametrize("randomized", [False, True])
def test_flawed_and_dense_meshes_render(make, randomized):
    samples = list(map(renderer({"part": [body(make())]}, randomized).render, range(6)))
    assert np.concatenate([s.image[s.mask > 0] for s in samples]).mean() > 40
    assert sum(len(s.names) for s in samples) >= 6


@pytest.mark.parametrize("labelled", [False, True])
def test_backdrops_keep_the_floor_and_lose_the_parts(tmp_path, labelled):
    photo, spots = np.full((400, 600, 3), (20, 140, 60), np.uint8), np.array([[50, 50], [300, 200], [560, 370]])
    for spot in spots.tolist():
        cv2.circle(photo, spot, 30, (255, 0, 255), -1)
    boxes = np.hstack([spots - 30.0, spots + 30])
    write_sample(tmp_path, "a", Sample(photo, boxes=boxes, names=("part",) * 3), ["part"] if labelled else None)
    write_classes(tmp_path, ["part"])
    (backdrop,) = clear_photos(read_dataset(tmp_path), part_px=60)
    assert abs(backdrop.astype(int) - (20, 140, 60)).max() <= 2


def test_a_phone_photos_large_parts_are_lost_too(tmp_path):
    photo = np.full((3000, 4000, 3), 90, np.uint8)
    photo[1000:1400, 2000:2700] = 255
    write_sample(tmp_path, "a", Sample(photo), None)
    assert clear_photos(read_dataset(tmp_path), part_px=128)[0].max() == 90
