"""Ultralytics at arm's length: a child process with private settings, no analytics and no network.

Being a child, it also gives back its GPU memory when it ends. `worker` is the other end.
"""

import contextlib
import importlib.util
import logging
import os
import pickle
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import joblib
import matplotlib
import numpy as np

from ...data.errors import InputError
from ...data.folders import PathLike
from ...data.instances import Instances
from ...translation.errors import TrainingError
from ..confidence import CONFIDENCE
from .outlines import Outline
from .viewing import ImageLike, Scale, as_rgb

UPDATES_PER_EPOCH = 50
_MAX_VIEW_PIXELS = 120_000_000
log = logging.getLogger(__name__)


def require_ultralytics() -> None:
    if importlib.util.find_spec("ultralytics") is None:
        raise InputError('This needs Ultralytics, which is not installed. In the clone, run: pip install ".[yolo]"')


class Worker:
    """Calls the methods of `worker.Session` in the child."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._requests, self._replies = process.stdin, process.stdout

    def call(self, method: str, until: Callable[[], bool] = lambda: False, **arguments: Any) -> Any:
        """Waits for the reply, or gives up with None once `until` holds."""
        try:
            pickle.dump((method, arguments), self._requests)
            self._requests.flush()
            while not select.select([self._replies], [], [], 0.1)[0]:
                if until():
                    return None
            reply = pickle.load(self._replies)
        except (BrokenPipeError, EOFError):
            with contextlib.suppress(BrokenPipeError):
                self._requests.close()
            raise TrainingError("The detector's process died. If nothing above says why, memory ran out.") from None
        if isinstance(reply, Exception):
            raise reply
        return reply


@contextlib.contextmanager
def start_worker() -> Iterator[Worker]:
    require_ultralytics()
    with tempfile.TemporaryDirectory(prefix="cad2real-") as home:
        Path(home, "Ultralytics").mkdir()
        font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
        for name in ("Arial.ttf", "Arial.Unicode.ttf"):  # or it downloads them
            shutil.copyfile(font, Path(home, "Ultralytics", name))
        environment = {
            "OMP_NUM_THREADS": str(joblib.cpu_count(only_physical_cores=True)),  # Ultralytics would set 1
            "GOMP_SPINCOUNT": "3000",  # threads that wait by spinning crawl beside any other work
            **os.environ,
            "ORT_DISABLE_TELEMETRY": "1",
            "ULTRALYTICS_SAFE_LOAD": "1",
            "YOLO_CONFIG_DIR": home,
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "YOLO_VERBOSE": "false",
        }
        command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
        pipe = subprocess.PIPE
        # The child ends when its input closes, so it never outlives this process, however this one ends.
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True) as process:
            yield Worker(process)


class Detector:
    """A loaded detector. It shows the network every image at the scale that it was trained for."""

    def __init__(self, worker: Worker, model: Path) -> None:
        self._worker = worker
        self.classes, stamp, imgsz, self.device, self.has_masks = worker.call("load", model=model.resolve())
        self.white: int = stamp.get("white", 0)
        self.zoom: float = stamp.get("zoom", 1.0)  # for frames of the training frames' size
        self.confidence: float = stamp.get("confidence", CONFIDENCE)
        self.scale = Scale(stamp.get("zoom"), stamp.get("frame_size"), stamp.get("frame_side", imgsz))
        self.scale_doubt: str | None = None  # logged for the first frame whose scale is unknown

    def __call__(self, image: ImageLike, confidence: float | None = None, zoom: float | None = None) -> Instances:
        """Finds parts in an image file, or in an RGB or grey array: uint8, uint16, or floats from 0 to 1.

        `confidence` and `zoom` override what the detector stores.
        """
        check_settings(confidence, zoom)
        pixels = as_rgb(image, self.white)
        size = pixels.shape[1], pixels.shape[0]
        if not zoom and not self.scale_doubt and (doubt := self.scale.doubt(size)):
            self.scale_doubt = doubt
            log.warning("%s", doubt)
        if zoom and zoom > 1 and size[0] * size[1] * zoom**2 > _MAX_VIEW_PIXELS:
            raise InputError(f"A zoom of {zoom:g} makes a {size[0]}×{size[1]} frame too large. Give a smaller one.")
        boxes, numbers, scores = self._worker.call(
            "predict",
            image=pixels,
            confidence=self.confidence if confidence is None else confidence,
            zoom=zoom or self.scale.zoom_for(size),
        )
        return Instances(boxes=boxes, names=tuple(self.classes[number] for number in numbers), scores=scores)

    def outlines(self, found: Instances) -> list[Outline]:
        """For the detections of the latest call, or those of them that are above a confidence."""
        if not self.has_masks:
            raise InputError("This detector gives boxes alone. Train one that outlines parts with --config=picking.")
        return self._worker.call("outlines", count=len(found.boxes))

    def new_tracker(self, confidence: float) -> Callable[[Instances, np.ndarray], tuple[np.ndarray, set[int]]]:
        """`tracking.Tracker.update` in the child. It replaces any earlier tracker."""
        self._worker.call("start_tracking", confidence=confidence)
        return lambda found, shift: self._worker.call("track", boxes=found.boxes, scores=found.scores, shift=shift)

    def as_onnx(self, standalone: bool = False, confidence: float | None = None) -> bytes:
        confidence = self.confidence if confidence is None else confidence
        return self._worker.call("export", scale=self.scale if standalone else None, confidence=confidence)


def check_settings(confidence: float | None, zoom: float | None = None) -> None:
    if confidence is not None and not 0 <= confidence <= 1:
        raise InputError(f"The confidence is {confidence}, but must be from 0 to 1.")
    if zoom and not zoom > 0:
        raise InputError(f"The zoom is {zoom}, but must be above 0.")


@contextlib.contextmanager
def open_detector(model: PathLike) -> Iterator[Detector]:
    if not Path(model).is_file():
        raise InputError(f"{model} is not a file. Give the detector.pt that `run` or `detect` left, or its export.")
    with start_worker() as worker:
        yield Detector(worker, Path(model))
