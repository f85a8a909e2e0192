"""Short trainings behind two of the detector's settings: python tests/benchmarks/detector_settings.py PART FOLDER ...

    bfloat16 RENDERS PHOTOS              mAP50 on labelled PHOTOS in bfloat16 and in float32, over three seeds
    fine_tuning OTHER_RENDERS RENDERS    how much of a YOLOv8n that has learnt other parts is left after 100 updates

RENDERS is a `renders` folder of a run, and ZOOM, which may follow PHOTOS, the `zoom` in its results.
"""

import sys
import tempfile
from pathlib import Path

import torch
from cad2real.detection_bridge import detect
from cad2real.launch import detector_options, load_config


def trained(renders, work, changes, **options):
    config = load_config("default", changes)
    return detect([renders], work, **detector_options(config), **options)


def bfloat16(work, renders, photos, zoom=1):
    for seed in range(3):
        for amp in (True, False):
            changes = {"seed": seed, "detector.updates": 200, "detector.train.amp": amp}
            results = trained(renders, work, changes, test=photos, zoom=float(zoom))
            print(f"seed {seed}, {'bfloat16' if amp else 'float32'}: {results['arms']['detector']['map50']:.3f}")


def fine_tuning(work, other_renders, renders):
    def kernels(folder):
        weights = torch.load(folder / "detector.pt", weights_only=False)["model"].state_dict()
        return [
            w.float().flatten() for name, w in weights.items() if name.endswith("conv.weight") and ".22." not in name
        ]

    network = {"detector.train.model": "yolov8n.yaml"}
    as_published = {"detector.weights": "none", "detector.updates": 300, "detector.train.optimizer": "auto"}
    trained(other_renders, work / "start", network | as_published)  # Muon would leave larger weights than COCO's
    tuning = network | {"detector.weights": str(work / "start/detector.pt"), "detector.updates": 100}
    tuning["detector.train.lrf"] = 1.0  # as at the start of a long run
    for name, changes in {
        "Muon at the whole rate": {"detector.fine_tuning": 1.0},
        "the default": {},
        "Ultralytics' own choice": {"detector.train.optimizer": "auto"},
    }.items():
        trained(renders, work / "tuned", tuning | changes)
        pairs = zip(kernels(work / "start"), kernels(work / "tuned"), strict=True)
        print(f"{name}: mean cosine {torch.stack([torch.cosine_similarity(a, b, 0) for a, b in pairs]).mean():.3f}")


with tempfile.TemporaryDirectory() as folder:
    {"bfloat16": bfloat16, "fine_tuning": fine_tuning}[sys.argv[1]](Path(folder), *sys.argv[2:])
