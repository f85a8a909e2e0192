"""How well a run's agreement tracks each class's AP50: python tests/benchmarks/agreement_accuracy.py WORKDIR LABELLED

LABELLED has the run's own photos with their true labels, which it never saw. A test set has too few of each class.
"""

import json
import sys
from pathlib import Path

import numpy as np
from cad2real.data import read_dataset
from cad2real.detection_bridge import evaluate
from cad2real.detection_bridge.yolo.training import find_all

if __name__ == "__main__":
    workdir, labelled = map(Path, sys.argv[1:])
    classes = json.loads((workdir / "results.json").read_text())["teacher"]["classes"]
    photos = read_dataset(labelled).with_classes(list(classes))
    scores = evaluate(find_all(workdir / "detector.pt", photos), photos.frames)["per_class"]
    rows = {name: (classes[name]["agreement"] or 0, round(score["map50"], 3)) for name, score in scores.items()}
    print(json.dumps({"correlation": round(np.corrcoef(*zip(*rows.values(), strict=True))[0, 1], 2), "classes": rows}))
