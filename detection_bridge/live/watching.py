"""The `watch` stage: a detector run over frames, with its latency."""

import contextlib
import itertools
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...data.dataset import Dataset, read_dataset
from ...data.drawing import draw_boxes
from ...data.errors import InputError, log_problems, without_secrets
from ...data.folders import PathLike, work_folder
from ...data.formats.images import video_frames, write_image
from ...data.sample import Sample
from ..confidence import CONFIDENCE
from ..yolo.process import open_detector
from .streams import is_stream, open_stream


class _Shown(NamedTuple):
    name: str  # of its annotated copy
    image: np.ndarray
    since: float  # when it was at hand
    facts: dict[str, Any]


def watch(
    model: PathLike, source: PathLike, *, confidence: float = CONFIDENCE, out: PathLike | None = None, frames: int = 0
) -> Iterator[dict[str, Any]]:
    """Yields `source`, `ms` and `boxes` for each frame of a folder or video, or for a camera's newest frame.

    Args:
        source: a path, an RTSP or HTTP address, or a webcam's number.
        out: gets the frames with their boxes drawn.
        frames: ends after this many, if it is above 0.
    """
    if not 0 <= confidence <= 1:
        raise InputError(f"The confidence is {confidence}, but must be from 0 to 1.")
    files = None if is_stream(str(source)) else read_dataset(source, labels=False)
    log_problems(files.problems if files else ())
    with (
        work_folder(Path(out), "annotated", inputs=[files.root] if files else []) if out else contextlib.nullcontext(),
        open_detector(model) as detector,
        contextlib.closing(_of_files(files.with_white(detector.white)) if files else _of_stream(str(source))) as images,
    ):
        for shown in itertools.islice(images, frames if frames > 0 else None):
            found = detector(shown.image, confidence)
            milliseconds = round(1000 * (time.perf_counter() - shown.since), 1)
            if out:
                annotated = draw_boxes(Sample(shown.image, found.boxes, tuple(found.names)), detector.classes)
                write_image(Path(out, f"{shown.name}.jpg"), annotated)
            yield shown.facts | {"ms": milliseconds, "boxes": found.to_json()}


def _of_files(dataset: Dataset) -> Generator[_Shown, None, None]:
    """Every frame of a video, of which a dataset lists only some."""
    for path, (first, *_) in itertools.groupby(dataset.frames, lambda frame: frame.path):
        if first.video_frame is None:
            yield _Shown(first.name, first.load().image, time.perf_counter(), {"source": str(path)})
        else:
            stem = first.name.rpartition("-")[0]
            for number, image in enumerate(video_frames(path)):
                yield _Shown(f"{stem}-{number:06d}", image, time.perf_counter(), {"source": str(path), "frame": number})


def _of_stream(source: str) -> Generator[_Shown, None, None]:
    started = time.strftime("%Y%m%d-%H%M%S")  # so that another session's frames are not overwritten
    with open_stream(source) as captures:
        for number, arrived, bgr in captures:
            facts = {"source": without_secrets(source), "frame": number}
            yield _Shown(f"{started}-{number:08d}", cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), arrived, facts)
