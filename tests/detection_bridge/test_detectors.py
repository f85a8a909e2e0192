"""The papers' detectors, built and trained as a user's command would have them."""

import json
import subprocess
import sys

import numpy as np
import pytest
from cad2real.configs.detectors import DETECTORS
from cad2real.data.dataset import Sample, write_classes, write_sample
from cad2real.detection_bridge import detect
from cad2real.launch import detector_options, load_config

torch = pytest.importorskip("torch")
STRIDES = {"yolov3_tiny": [16, 32], "yolov3_5l": [2, 4, 8, 16, 32]}
BUILD = """
import json, sys
from cad2real.detection_bridge.yolo.trainer import architecture
from ultralytics.nn.tasks import DetectionModel
print(json.dumps([DetectionModel(architecture(name), nc=3, verbose=False).stride.tolist() for name in sys.argv[1:]]))
"""


def test_each_detector_builds_with_its_strides(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    models = [load_config(name).detector.train.model for name in DETECTORS]
    printed = subprocess.check_output([sys.executable, "-P", "-c", BUILD, *models], text=True)
    assert json.loads(printed.splitlines()[-1]) == [STRIDES.get(name, [8, 16, 32]) for name in DETECTORS]


@pytest.mark.parametrize(
    ("name", "length", "updates"), [("yolov3_tiny_3l", "updates_per_class", 3), ("yolov8n", "epochs", 3)]
)
def test_ultralytics_trains_with_the_configs_settings_and_length(renders, tmp_path, name, length, updates):
    small = {"detector.weights": "none", f"detector.{length}": 1, "detector.train.imgsz": 64, "detector.train.batch": 2}
    options = detector_options(load_config(name, small))
    results, wanted = detect([renders], tmp_path, **options), options["settings"]
    assert results["updates"] == updates
    assert results["settings"] | {"warmup_epochs": 0, "model": ""} == wanted | {"warmup_epochs": 0, "model": ""}
    groups = torch.load(next(tmp_path.glob("training-*/state.pt")), weights_only=False)["optimizer"]["param_groups"]
    (group,) = [group for group in groups if group["weight_decay"]]
    momentum = group["betas"][0] if wanted["optimizer"] == "Adam" else group["momentum"]
    assert (group["initial_lr"], momentum, group["weight_decay"]) == (
        wanted["lr0"],
        wanted["momentum"],
        wanted["weight_decay"],
    )


def test_the_detector_learns_to_find_and_name_parts(tmp_path):
    rng = np.random.default_rng(0)
    for split, count in (("train", 60), ("test", 8)):
        for number in range(count):
            image, corner, kind = np.zeros((64, 64, 3), np.uint8), rng.integers(0, 36, 2), number % 2
            left, top, right, bottom = box = np.append(corner, corner + rng.integers(20, 28, 2))
            image[top:bottom, left:right, kind] = 255
            write_sample(tmp_path / split, str(number), Sample(image, boxes=box[None] * 1.0, names=("ab"[kind],)), "ab")
        write_classes(tmp_path / split, "ab")
    small = {"detector.weights": "none", "detector.updates": 100, "detector.train.imgsz": 64}
    options = detector_options(load_config("default", small | {"detector.train.warmup_epochs": 0.2}))
    results = detect([tmp_path / "train"], tmp_path / "work", test=tmp_path / "test", **options)
    assert results["arms"]["detector"]["map50"] > 0.7
