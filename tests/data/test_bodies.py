import cv2
import numpy as np
import pytest
import trimesh
from cad2real.data import read_cad
from cad2real.data.rendering import thinning
from cad2real.data.rendering.bodies import make_body, prepare_parts


def outline(vertices, faces, axes):
    image = np.zeros((300, 300), np.uint8)
    for triangle in ((vertices[:, axes] * 2.5 + 150) * 16).round().astype(np.int32)[faces]:
        cv2.fillConvexPoly(image, triangle, 1, shift=4)
    return image > 0


def connector():
    pin = trimesh.creation.cylinder(0.5, 12, sections=24)
    pins = [pin.copy().apply_translation([2.5 * x - 40, 3 * y, 8]) for x in range(33) for y in (-1, 1)]
    return trimesh.util.concatenate([trimesh.creation.box((90, 12, 8)), *pins])


def ball_on_a_plate():
    nut = trimesh.creation.annulus(2, 4, 3, sections=6).apply_translation([40, 0, 10])
    return trimesh.util.concatenate([trimesh.creation.icosphere(5, 15), trimesh.creation.box((100, 40, 1)), nut])


def spiked_ball():
    ball = trimesh.creation.icosphere(5, 20)
    ball.vertices[:2562:2] *= 2
    return ball


@pytest.mark.parametrize("make", [connector, ball_on_a_plate, spiked_ball])
def test_thinning_keeps_every_body_and_the_outline(make):
    mesh = make()
    body = make_body("part", np.array(mesh.vertices), np.array(mesh.faces))
    vertices = body.vertices @ body.axes.T + body.centre
    assert trimesh.Trimesh(vertices, body.faces).body_count == mesh.body_count
    for axes in ([0, 1], [0, 2], [1, 2]):
        full, thin = outline(mesh.vertices, mesh.faces, axes), outline(vertices, body.faces, axes)
        assert (full & thin).sum() > 0.98 * (full | thin).sum()


@pytest.mark.parametrize("huge", [False, True])
def test_a_smooth_mesh_is_thinned_with_its_colours(monkeypatch, huge):
    if huge:
        monkeypatch.setattr(thinning, "_MAX_EXACT_FACES", 0)
        monkeypatch.setattr(thinning, "_GRID", 64)
    ball = trimesh.creation.icosphere(5)
    colours = np.where(ball.triangles_center[:, 2:] > 0, [1.0, 0, 0], [0, 0, 1.0])
    body = make_body("ball", ball.triangles.reshape(-1, 3), np.arange(ball.faces.size).reshape(-1, 3), colours)
    height = (body.vertices @ body.axes[2])[body.faces].mean(axis=1)
    assert len(body.faces) <= thinning.ENOUGH_FACES
    assert body.diameter == pytest.approx(2, rel=0.01)
    assert ((body.colours[:, 0] == 1) == (height > 0))[abs(height) > 0.05].all()


def test_a_gltf_part_stands_on_its_foot_as_often_as_the_same_stl(tmp_path):
    post = trimesh.creation.box((8, 8, 60)).apply_translation([0, 0, 32])
    stand = trimesh.util.concatenate([trimesh.creation.box((30, 30, 4)), post])
    stand.export(tmp_path / "stl.stl")
    stand.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0]))
    stand.apply_scale(0.001).export(tmp_path / "glb.glb")
    parts = prepare_parts(read_cad(tmp_path))
    upright = [body.down_odds[abs(body.downs[:, 2]) > 0.98].sum() for (body,) in parts.values()]
    assert upright[0] == pytest.approx(upright[1], abs=0.02)
