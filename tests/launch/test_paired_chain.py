"""The paired method from end to end, on a BOP scene that is made here, and as a converter of datasets."""

import json
import shutil

import numpy as np
import pytest
from cad2real.data import InputError, Sample, read_dataset, render
from cad2real.data.dataset import write_sample
from cad2real.data.formats.images import write_image
from cad2real.launch import run, train, translate
from cad2real.translation.journal import read_metrics


@pytest.fixture(scope="module")
def scene(cad, tmp_path_factory):
    root = tmp_path_factory.mktemp("bop")
    (root / "models").mkdir()
    shutil.copy(cad / "ring.stl", root / "models/obj_000007.stl")
    poses = {
        n: [{"obj_id": 7, "cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": [2 * n - 5, 0, 100]}] for n in range(6)
    }
    for n in poses:
        write_image(root / f"scene/rgb/{n:06d}.jpg", np.random.default_rng(n).integers(0, 256, (64, 80, 3), np.uint8))
    infos = {n: [{"bbox_visib": [24 + 2 * n, 21, 22, 22], "visib_fract": 1}] for n in poses}
    cameras = {n: {"cam_K": [100, 0, 39.5, 0, 100, 31.5, 0, 0, 1]} for n in poses}
    for name, content in (("gt", poses), ("gt_info", infos), ("camera", cameras)):
        (root / f"scene/scene_{name}.json").write_text(json.dumps(content))
    return root


def test_a_pose_puts_the_mesh_where_the_camera_would_see_it(scene, tmp_path):
    frames = read_dataset(render(scene / "models", tmp_path, poses=scene / "scene")).frames
    assert [(frame.name, frame.size) for frame in frames] == [(f"{n:06d}", (80, 64)) for n in range(6)]
    np.testing.assert_allclose(
        [f.boxes[0] for f in frames], [f.boxes[0] for f in read_dataset(scene / "scene").frames], atol=1
    )


def test_meshes_that_are_not_named_after_the_scenes_objects_are_refused(cad, scene, tmp_path):
    with pytest.raises(InputError, match=r"obj_000007\.ply"):
        render(cad, tmp_path, poses=scene / "scene")


def test_run_goes_from_meshes_and_a_scene_to_a_detector_trained_on_new_poses(scene, tiny, tmp_path):
    pytest.importorskip("ultralytics")
    config = tiny("pix2pixhd_small", steps=2, compute="plain", scored_images=0)
    results = run(cad=scene / "models", real=scene / "scene", workdir=tmp_path, config=config)
    seen, new = (read_dataset(tmp_path / "round-1" / name).frames for name in ("pairs", "composited"))
    assert results["trained_on"] == {"composited": ["composited"]}
    assert not {frame.boxes.tobytes() for frame in seen} & {frame.boxes.tobytes() for frame in new}
    logged = read_metrics(tmp_path / results["folders"]["translator"])[-1]
    assert {
        f"{name}/{key}" for name in ("cwssim", "cwssim_object") for key in ("mean", "std", "min", "max")
    } <= logged.keys()
    assert "CW-SSIM over the translator" in (tmp_path / "report.html").read_text()


def test_an_old_dataset_takes_new_colours_and_the_light_of_a_chosen_photo(tiny, tmp_path):
    """Half of the new photos are dim, which nothing in the old images tells."""
    for number in range(10):
        box = np.array([[4 * number, 20, 4 * number + 20, 40.0]])
        inside = Sample(np.zeros((64, 64, 3))).region(box)[..., None]
        write_sample(
            tmp_path / "old",
            str(number),
            Sample(np.uint8(np.where(inside, (0, 0, 0), 200)), boxes=box, names=("0",)),
            ["0"],
        )
        new = np.where(inside, (240, 240, 40), (40, 40, 220)) // (1 + 2 * (number % 2))
        write_sample(tmp_path / "new", str(number), Sample(np.uint8(new)), None)
    losses = {"model__cwssim_weight": 0.0, "model__code_noise": 0.0, "learning_rate": 3e-3, "average_decay": 0.0}
    config = tiny("pix2pixhd_small", steps=200, checkpoint_every=200, log_every=50, crop=32, **losses)
    model, floors = train(tmp_path / "old", tmp_path / "new", tmp_path / "model", config), []
    for number in (0, 1):
        out = tmp_path / f"like-{number}"
        assert translate(model, tmp_path / "old", out, lighting=tmp_path / f"new/images/{number}.png")["kept"] == 10
        frames = read_dataset(out).frames
        floors.append(np.median([frame.load().image[50:] for frame in frames], axis=(0, 1, 2)))
        np.testing.assert_allclose(frames[3].boxes, [[12, 20, 32, 40]], atol=0.01)
    np.testing.assert_allclose(floors, [(40, 40, 220), (13, 13, 73)], atol=40)
