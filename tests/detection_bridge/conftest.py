"""A detector with hand-set weights, and one child process that the tests of detectors at work share."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0)}


@pytest.fixture(scope="session")
def handmade(tmp_path_factory):
    """The folder that `squares.py` has filled."""
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("handmade")
    environment = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(folder)}
    subprocess.run([sys.executable, "-P", Path(__file__).with_name("squares.py"), folder], env=environment, check=True)
    return folder


@pytest.fixture(scope="session")
def shared_worker():
    from cad2real.detection_bridge.yolo.process import start_worker

    with start_worker() as worker:
        yield worker


@pytest.fixture
def squares(handmade, shared_worker, monkeypatch):
    """`squares.pt`. It, and any other detector that the test opens, opens in the shared process."""
    from cad2real.detection_bridge.yolo import process

    monkeypatch.setattr(process, "start_worker", lambda: contextlib.nullcontext(shared_worker))
    return handmade / "squares.pt"


@pytest.fixture(scope="session")
def scene():
    """Draws 24 px squares, each given as (colour, left, top), on grey."""

    def draw(*parts, size=(160, 96)):
        image = np.full((size[1], size[0], 3), 90, np.uint8)
        for name, left, top in parts:
            image[max(top, 0) : max(top + 24, 0), max(left, 0) : max(left + 24, 0)] = COLOURS[name]
        return image

    return draw
