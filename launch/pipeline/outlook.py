"""What a run tells the user early, while a wrong unit or a mistyped length still costs little: a plan and a preview."""

import logging
import math
from pathlib import Path

import joblib
import numpy as np

from ...data.dataset import Dataset
from ...data.drawing import contact_sheet, draw_boxes
from ...data.folders import write_whole
from ...data.formats.images import encode
from ...data.frames import Frame
from ...data.sample import Sample
from ...detection_bridge.yolo.architectures import RESNET
from ...translation.backbones.dinov2 import cpu_has_bfloat16
from .arms import untrained_arms
from .stages import Stages

# Seconds of one core of a CPU with bfloat16, for the default's networks: a megapixel of each job, and a teacher's step.
_RENDER_S, _FEATURES_S, _DETECTOR_S, _TRANSLATOR_S, _TEACHER_STEP_S = 1.6, 1.0, 1.0, 5.0, 0.07
_WITHOUT_BFLOAT16 = 2.7  # times as long
_MOST_CORES, _SCALING = 4, 0.8  # batches are too small to gain much from more; the power of the cores that is gained
_SHOWN, _SIDE = 5, 320
log = logging.getLogger(__name__)


def plan(stages: Stages, rounds: int, *, teaches: bool) -> str:
    config, teacher, train = stages.config, stages.config.teacher, stages.config.detector.train
    renders, detectors = stages.render_count if stages.inputs.cad else 0, len(untrained_arms(stages))
    taught, steps = 2 * teacher.renders * teaches, teacher.steps * (len(teacher.thresholds) + 4) // 3 * teaches
    updates = (rounds - 1) * config.early_updates + config.detector.updates
    jobs = {
        f"render {taught + rounds * renders:,} images": stages.inputs.cad,
        f"train the teacher for {steps:,} steps": teaches,
        f"train the translator for {config.steps:,} steps": True,
        f"train the detector in {rounds} round{'s' * (rounds > 1)}": True,
        f"train {detectors - 1} more to compare it with": detectors > 1,
    }
    text = f"Plan: {'; '.join(job for job, is_done in jobs.items() if is_done)}."
    if train.model != RESNET or config.method != "anchored" or not config.detector.updates:
        return text
    seconds = _RENDER_S * (taught * _SIDE**2 + rounds * renders * config.render.size**2) / 1e6
    seconds += _FEATURES_S * (taught * _SIDE**2 / 1e6 + teacher.megapixels * teaches) + _TEACHER_STEP_S * steps
    seconds += _DETECTOR_S * detectors * updates * train.batch * train.imgsz**2 / 1e6
    seconds += _TRANSLATOR_S * config.steps * config.batch_size * config.crop**2 / 1e6 * (config.model.width / 32) ** 2
    seconds *= (1 if cpu_has_bfloat16() else _WITHOUT_BFLOAT16) / min(joblib.cpu_count(), _MOST_CORES) ** _SCALING
    return f"{text} From the start, that is about {5 * math.ceil(seconds / 300)} minutes on this CPU, with no GPU."


def write_preview(workdir: Path, renders: Dataset, photos: Dataset, *, same_scale: bool) -> None:
    """Renders above photos. Photos at the renders' scale are cut to their size, and others are shown whole."""

    def photo(frame: Frame) -> np.ndarray:
        sample = frame.load()
        if same_scale:
            sample = max(sample.tiles(min(renders.frames[0].size)), key=lambda tile: len(tile.names))
        return picture(sample)

    def picture(sample: Sample) -> np.ndarray:
        return draw_boxes(sample, photos.classes, _SIDE)

    shown = photos.spread(min(_SHOWN, len(renders.frames)))
    pictures = [*(picture(frame.load()) for frame in renders.spread(len(shown))), *map(photo, shown)]
    write_whole(path := workdir / "preview.jpg", encode(contact_sheet(pictures, len(shown)), ".jpg"))
    log.info("  %s shows renders above your photos%s.", path, ", at one scale" if same_scale else "")
