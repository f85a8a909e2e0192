"""The papers' detectors. Each name is also a recipe: the default, with that detector.

    cad2real detect --config=yolov3_tiny_3l --train=translated --test=test --workdir=work

docs/recipes.md says how the papers' settings were read.
"""

from typing import Any

_UNTIMED = {
    "weights": "pretrained",
    "fine_tuning": 0.25,
    "softmax_weight": 0.0,
    "updates": 0,
    "epochs": 0,
    "updates_per_class": 0,
    "outlines": False,
    "mirror": False,
}
_ULTRALYTICS = {
    "imgsz": 640,
    "optimizer": "SGD",
    "lr0": 0.01,
    "momentum": 0.937,
    "weight_decay": 0.0005,
    "warmup_epochs": 3.0,
    "warmup_momentum": 0.8,
    "warmup_bias_lr": 0.1,
    "mosaic": 1.0,
    "scale": 0.5,
    "hsv_h": 0.015,
    "hsv_s": 0.7,
    "hsv_v": 0.4,
    "fliplr": 0.5,
    "deterministic": False,
}
_DARKNET = _ULTRALYTICS | {
    "imgsz": 416,
    "batch": 16,
    "optimizer": "Adam",
    "lrf": 0.905,  # follows exp(−0.1 t/T)
    "momentum": 0.9,
    "warmup_epochs": 2.0,  # a burn-in of 100 updates
    "warmup_bias_lr": 0.0,
    "mosaic": 0.0,
    "hsv_h": 0.3,
    "hsv_s": 0.5,  # Darknet's factors of 1.5, here and in `scale`
    "hsv_v": 0.5,
}
_YOLOV3_RATES = {"tiny": 0.005, "tiny-3l": 0.0005, "spp": 0.0003, "5l": 0.0003}

DETECTORS: dict[str, dict[str, Any]] = {
    "yolov5s": _UNTIMED | {"epochs": 200, "train": _ULTRALYTICS | {"model": "yolov5s.yaml", "batch": 8, "lrf": 0.01}},
    **{
        f"yolov3_{size.replace('-', '_')}": _UNTIMED
        | {"updates_per_class": 2000, "train": _DARKNET | {"model": f"yolov3-{size}.yaml", "lr0": rate}}
        for size, rate in _YOLOV3_RATES.items()
    },
    **{
        f"yolov8{size}": _UNTIMED
        | {"epochs": 100, "train": _ULTRALYTICS | {"model": f"yolov8{size}.yaml", "batch": 16, "lrf": 0.1}}
        for size in "nsml"
    },
}
