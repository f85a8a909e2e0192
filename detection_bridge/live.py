"""The `watch` stage: a detector run over frames, with its latency."""

import contextlib
import itertools
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Dataset, read_dataset
from ..data.drawing import draw_boxes
from ..data.errors import InputError
from ..data.folders import PathLike, work_folder
from ..data.frames import Frame
from ..data.images import video_frames, write_image
from ..data.sample import Sample
from .confidence import CONFIDENCE
from .yolo_process import open_detector

log = logging.getLogger(__name__)


def watch(
    model: PathLike, source: PathLike, *, confidence: float = CONFIDENCE, out: PathLike | None = None
) -> Iterator[dict[str, Any]]:
    """Yields `source`, `ms` and `boxes` for each frame of a folder or video. `out` gets them with boxes drawn."""
    if not 0 <= confidence <= 1:
        raise InputError(f"The confidence is {confidence}, but must be from 0 to 1.")
    frames = read_dataset(source, labels=False)
    for problem in frames.problems:
        log.warning("%s", problem)
    with (
        work_folder(Path(out), "annotated", inputs=[source]) if out else contextlib.nullcontext(),
        open_detector(model) as detector,
    ):
        for frame, image in _images(frames.with_white(detector.white)):
            started = time.perf_counter()
            found = detector(image, confidence)
            line = {"source": str(frame.path), "ms": round(1000 * (time.perf_counter() - started), 1)}
            if out:
                annotated = draw_boxes(Sample(image, found.boxes, tuple(found.names)), detector.classes)
                write_image(Path(out, f"{frame.name}.jpg"), annotated)
            position = {} if frame.video_frame is None else {"frame": frame.video_frame}
            yield line | position | {"boxes": found.to_json()}


def _images(dataset: Dataset) -> Iterator[tuple[Frame, np.ndarray]]:
    """Every frame of a video, of which a dataset lists only some."""
    for path, (first, *_) in itertools.groupby(dataset.frames, lambda frame: frame.path):
        if first.video_frame is None:
            yield first, first.load().image
        else:
            stem = first.name.rpartition("-")[0]
            for number, image in enumerate(video_frames(path)):
                yield replace(first, name=f"{stem}-{number:06d}", video_frame=number), image
