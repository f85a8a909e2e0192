"""Frames from a webcam, or from an RTSP or HTTP camera."""

import contextlib
import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ...data.errors import InputError, without_secrets

_URL = re.compile(r"(rtsps?|https?)://", re.IGNORECASE)
_WEBCAM = re.compile(r"(?:/dev/video)?(\d+)")
_TIMEOUT_MS = 5000
_RETRY_S = 0.5
log = logging.getLogger(__name__)


class Capture(NamedTuple):
    number: int  # frames that were passed over count too
    arrived: float  # by `time.perf_counter`
    bgr: np.ndarray


def is_stream(source: str) -> bool:
    """A bare number is a webcam, unless a folder has that name."""
    return bool(_URL.match(source) or (_WEBCAM.fullmatch(source) and not os.path.isdir(source)))  # noqa: PTH112


def _open(source: str) -> cv2.VideoCapture:
    # FFmpeg and OpenCV print addresses, with their passwords.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    if webcam := _WEBCAM.fullmatch(source):
        return cv2.VideoCapture(int(webcam[1]))
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
    # Each further decoding thread would hold back a frame.
    return cv2.VideoCapture(source, cv2.CAP_FFMPEG, [*timeouts, cv2.CAP_PROP_N_THREADS, 1])


@contextlib.contextmanager
def open_stream(source: str) -> Iterator[Iterator[Capture]]:
    """Yields the frames of a camera, always the newest and without end; or all those of a video file on a server."""
    video = _open(source)
    if not video.isOpened():
        raise InputError(f"{without_secrets(source)} gives no video. Check the address, the password and the camera.")
    if video.get(cv2.CAP_PROP_FRAME_COUNT) > 1:
        yield (Capture(number, time.perf_counter(), frame) for number, frame in enumerate(_frames(video)))
        return
    camera = _Camera(source, video)
    camera.start()
    try:
        yield camera.newest()
    finally:
        camera.closing.set()
        camera.join()


def _frames(video: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while (frame := video.read()[1]) is not None:
        yield frame


class _Camera(threading.Thread):
    """Reads as fast as frames come, so that none waits in a buffer, and connects again whenever they stop."""

    def __init__(self, source: str, video: cv2.VideoCapture) -> None:
        super().__init__(daemon=True)
        self._source, self._video, self._changed = source, video, threading.Condition()
        self._latest: Capture | None = None
        self.closing = threading.Event()

    def run(self) -> None:
        number, lost = 0, False
        while not self.closing.is_set():
            before = number
            for frame in _frames(self._video):
                if lost:
                    log.info("%s is back.", without_secrets(self._source))
                with self._changed:
                    self._latest, number, lost = Capture(number, time.perf_counter(), frame), number + 1, False
                    self._changed.notify()
                if self.closing.is_set():
                    break
            self._video.release()
            # A snapshot address gives one picture for each request, which is no drop.
            if number == before + 1:
                while self._latest and not self.closing.wait(0.002):  # the next is asked for when this one is taken
                    pass
            elif not self.closing.is_set():
                if not lost:
                    log.warning("%s stopped. Connecting again.", without_secrets(self._source))
                lost = True
                self.closing.wait(_RETRY_S)
            if not self.closing.is_set():
                self._video = _open(self._source)

    def newest(self) -> Iterator[Capture]:
        while True:
            with self._changed:
                capture = self._changed.wait_for(lambda: self._latest)
                self._latest = None
            assert capture
            yield capture
