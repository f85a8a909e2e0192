"""The `watch` stage: a detector run over frames, with its latency, its counts and the parts' places on the table."""

import contextlib
import datetime
import itertools
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...data.dataset import Dataset, read_dataset
from ...data.drawing import class_colour, draw_boxes, draw_count_line, draw_outline
from ...data.errors import log_problems, without_secrets
from ...data.folders import PathLike
from ...data.formats.images import video_frames
from ...data.instances import Instances
from ...data.sample import Sample
from ..confidence import FAINTEST_TRACKED
from ..yolo.outlines import Outline
from ..yolo.process import Detector, check_settings, open_detector
from .counting import LineCounter, as_line
from .plane import Plane, read_plane
from .recording import open_recording
from .streams import is_stream, open_stream

_RATE = 10.0  # frames a second in a recording of stills or of a camera


class _Shown(NamedTuple):
    name: str  # of its annotated copy
    image: np.ndarray
    since: float  # when it was at hand, by `time.perf_counter`
    facts: dict[str, Any]
    video: Path | None = None
    rate: float = _RATE


def watch(
    model: PathLike,
    source: PathLike,
    *,
    confidence: float | None = None,
    zoom: float | None = None,
    out: PathLike | None = None,
    frames: int = 0,
    count_line: Sequence[float] | None = None,
    plane: PathLike | None = None,
) -> Generator[dict[str, Any], None, None]:
    """Yields `source`, `timestamp`, `ms` and `boxes` for each frame of a folder or video, or a camera's newest.

    If the detector outlines parts, each box also has its `polygon`, `pick` and `angle`.

    Args:
        source: a path, an RTSP or HTTP address, or a webcam's number.
        confidence: with `zoom`, overrides what the detector stores.
        out: a folder or a video file, which gets the frames with their boxes drawn.
        frames: ends after this many, if it is above 0.
        count_line: x1, y1, x2, y2. Each box gains its `track`, and each frame the parts `counted` so far. The last
            item is then `counts` alone.
        plane: a file from `calibrate`. Each box gains `pick_mm`.
    """
    check_settings(confidence, zoom)
    line, table = None if count_line is None else as_line(count_line), read_plane(plane) if plane else None
    files = None if is_stream(str(source)) else read_dataset(source, labels=False)
    log_problems(files.problems if files else ())
    with (
        open_recording(Path(out), [files.root] if files else []) if out else contextlib.nullcontext() as record,
        open_detector(model) as detector,
        contextlib.closing(_of_files(files.with_white(detector.white)) if files else _of_stream(str(source))) as images,
    ):
        confidence = detector.confidence if confidence is None else confidence
        counter = None if line is None else LineCounter(line, detector, confidence)
        for shown in itertools.islice(images, frames if frames > 0 else None):
            found, facts = _look(shown, detector, confidence, zoom, counter, table)
            if record:
                annotated = draw_boxes(Sample(shown.image, boxes=found.boxes, names=found.names), detector.classes)
                for box in facts["boxes"] if detector.has_masks else ():
                    colour = class_colour(box["name"], detector.classes)
                    draw_outline(annotated, box["polygon"], box["pick"], box["angle"], colour)
                if counter and line is not None:
                    draw_count_line(annotated, line, counter.counts)
                record(shown.name, annotated, shown.rate)
            yield facts
    if counter:
        yield {"counts": counter.counts}


def _look(
    shown: _Shown,
    detector: Detector,
    confidence: float,
    zoom: float | None,
    counter: LineCounter | None,
    plane: Plane | None,
) -> tuple[Instances, dict[str, Any]]:
    """One frame's detections, and its JSON line."""
    found = detector(shown.image, min(confidence, FAINTEST_TRACKED) if counter else confidence, zoom)
    extras: dict[str, list[Any]] = {}
    if counter:
        tracks = counter.update(shown.image, found, shown.video)[found.scores >= confidence]
        found, extras["track"] = found.above(confidence), [track or None for track in tracks.tolist()]
    picks = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
    if detector.has_masks:
        outlines = [outline.to_json() for outline in detector.outlines(found)]
        extras |= {key: [outline[key] for outline in outlines] for key in Outline._fields}
        picks = np.reshape(extras["pick"], (-1, 2))
    if plane:
        extras["pick_mm"] = plane.to_mm(picks, shown.image.shape[1::-1]).round(2).tolist()
    boxes = [box | {key: values[row] for key, values in extras.items()} for row, box in enumerate(found.to_json())]
    latency = time.perf_counter() - shown.since
    at_hand = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=latency)
    times = {"timestamp": at_hand.isoformat(timespec="milliseconds"), "ms": round(1000 * latency, 1)}
    return found, shown.facts | times | {"boxes": boxes} | ({"counted": dict(counter.counts)} if counter else {})


def _of_files(dataset: Dataset) -> Generator[_Shown, None, None]:
    """Every frame of a video, of which a dataset lists only some."""
    for path, (first, *_) in itertools.groupby(dataset.frames, lambda frame: frame.path):
        if first.video_frame is None:
            yield _Shown(first.name, first.load().image, time.perf_counter(), {"source": str(path)})
            continue
        stem, rate = first.name.rpartition("-")[0], cv2.VideoCapture(str(path.resolve())).get(cv2.CAP_PROP_FPS)
        rate = rate if rate > 0 else _RATE
        for number, image in enumerate(video_frames(path)):
            facts = {"source": str(path), "frame": number, "video_s": round(number / rate, 3)}
            yield _Shown(f"{stem}-{number:06d}", image, time.perf_counter(), facts, path, rate)


def _of_stream(source: str) -> Generator[_Shown, None, None]:
    started = time.strftime("%Y%m%d-%H%M%S")  # so that the frames of several runs sort in order
    with open_stream(source) as captures:
        for number, arrived, bgr in captures:
            facts = {"source": without_secrets(source), "frame": number}
            yield _Shown(f"{started}-{number:08d}", cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), arrived, facts)
