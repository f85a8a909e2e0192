"""Ultralytics at arm's length: a child process with private settings, no analytics and no network.

Being a child, it also gives back its GPU memory when it ends. `yolo_worker` is the other end.
"""

import contextlib
import importlib.util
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
from ...translation.errors import TrainingError
from ..evaluation import Detections

UPDATES_PER_EPOCH = 50


def require_ultralytics() -> None:
    if importlib.util.find_spec("ultralytics") is None:
        raise InputError('This needs Ultralytics, which is not installed. In the clone, run: pip install ".[yolo]"')


class Worker:
    """Calls the methods of `yolo_worker.Session` in the child."""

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
        self.classes, self.white, self.zoom = worker.call("load", model=model.resolve())

    def __call__(self, image: np.ndarray, confidence: float, zoom: float | None = None) -> Detections:
        """Finds parts in an RGB uint8 image. `zoom` overrides the scale that the detector stores."""
        boxes, numbers, scores = self._worker.call("predict", image=image, confidence=confidence, zoom=zoom)
        return Detections(boxes, np.array(self.classes)[numbers], scores)

    def as_onnx(self) -> bytes:
        return self._worker.call("export")


@contextlib.contextmanager
def open_detector(model: PathLike) -> Iterator[Detector]:
    if not Path(model).is_file():
        raise InputError(f"{model} is not a file. Give the detector.pt that `run` or `detect` left, or its export.")
    with start_worker() as worker:
        yield Detector(worker, Path(model))
