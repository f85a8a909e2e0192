"""The `watch` stage: a detector run over frames, with its latency."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..data.dataset import read_dataset
from ..data.drawing import draw_boxes
from ..data.errors import InputError
from ..data.folders import PathLike, work_folder
from ..data.images import write_image
from ..data.sample import Sample
from .accuracy import CONFIDENCE
from .yolo_process import open_detector

log = logging.getLogger(__name__)


def watch(
    model: PathLike, source: PathLike, *, confidence: float = CONFIDENCE, out: PathLike | None = None
) -> Iterator[dict[str, Any]]:
    """Yields `source`, `ms` and `boxes` for each image of a folder. With `out`, also writes them with boxes drawn."""
    if not 0 <= confidence <= 1:
        raise InputError(f"The confidence is {confidence}, but must be from 0 to 1.")
    frames = read_dataset(source, labels=False)
    for problem in frames.problems:
        log.warning("%s", problem)
    with (
        work_folder(Path(out), "annotated", inputs=[source]) if out else contextlib.nullcontext(),
        open_detector(model) as detector,
    ):
        for frame in frames.frames:
            image = frame.load().image
            started = time.perf_counter()
            found = detector(image, confidence)
            line = {"source": str(frame.path), "ms": round(1000 * (time.perf_counter() - started), 1)}
            if out:
                annotated = draw_boxes(Sample(image, found.boxes, tuple(found.names)), detector.classes)
                write_image(Path(out, f"{frame.name}.jpg"), annotated)
            position = {} if frame.video_frame is None else {"frame": frame.video_frame}
            yield line | position | {"boxes": found.to_json()}
