"""The `evaluate` stage: any detector scored on labelled photos, with no training."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from ...data.dataset import Dataset, read_dataset
from ...data.folders import PathLike, check_output, work_folder, write_json
from ...detection_bridge import evaluation
from ...detection_bridge.confidence import FAINTEST
from ...detection_bridge.mistakes import analyse
from ...detection_bridge.yolo.process import Detector, check_settings, open_detector
from ..reports.evaluation_report import Assessment, write_report

_TIMED_PHOTOS = 12


def evaluate(
    model: PathLike,
    test: PathLike,
    out: PathLike | None = None,
    *,
    images: PathLike | None = None,
    confidence: float | None = None,
    zoom: float | None = None,
    photos: bool = True,
) -> dict[str, Any]:
    """Returns the scores. With `out`, it leaves them there as `results.json` and `report.html`.

    Args:
        images: the pictures, if `test` has labels alone.
        confidence: with `zoom`, overrides what the detector stores.
        photos: whether the report shows test photos.
    """
    check_settings(confidence, zoom)
    if out:
        check_output(Path(out), "evaluation", [test, images])
    labelled = read_dataset(test, images).labelled()
    with open_detector(model) as detector:
        known = labelled.with_classes(detector.classes).labelled().with_white(detector.white)
        assessment = assess(detector, known, confidence, zoom)
    if out:
        with work_folder(Path(out), "evaluation"):
            write_report(Path(out, "report.html"), assessment, Path(model).name, photos)
            write_json(Path(out, "results.json"), assessment.results)
    return assessment.results


def assess(detector: Detector, test: Dataset, confidence: float | None = None, zoom: float | None = None) -> Assessment:
    """`test` is labelled with the detector's classes."""
    confidence = detector.confidence if confidence is None else confidence
    found = [detector(frame.load().image, min(FAINTEST, confidence), zoom) for frame in test.frames]
    results = {
        **evaluation.evaluate(found, test.frames, confidence),
        **analyse(found, test.frames, detector.classes, confidence),
        "confidence": confidence,
        "test_photos": len(test.frames),
        "speed": _speed(detector, test, confidence, zoom),
        "scale_warning": detector.scale_doubt,
        "problems": list(map(str, test.problems)),
    }
    return Assessment(results, found, test.frames)


def _speed(detector: Detector, test: Dataset, confidence: float, zoom: float | None) -> dict[str, Any]:
    """Timed apart from scoring, in which NMS has far more boxes to sort than it has in use."""
    frames, milliseconds = test.spread(_TIMED_PHOTOS), []
    for frame in frames:
        image, started = frame.load().image, time.perf_counter()
        detector(image, confidence, zoom)
        milliseconds.append(1000 * (time.perf_counter() - started))
    return {
        "device": detector.device,
        "median_ms": round(float(np.median(milliseconds)), 1),
        "slowest_ms": round(max(milliseconds), 1),
        "frames": len(frames),
        "frame_size": list(sorted((frame.size for frame in frames), key=np.prod)[len(frames) // 2]),
    }
