"""Counts each tracked part once, as its centre crosses a line."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ...data.errors import InputError
from ...data.instances import Instances, box_iou, box_sides
from ...data.sample import Sample
from ..yolo.process import Detector
from ..yolo.viewing import NMS_IOU

_JITTER = 0.05  # of a box's short side: a centre this near the line is on neither side of it
_FLOW_SIDE = 640  # optical flow is measured on frames no longer than this
_FLOW_POINTS = 100


def as_line(numbers: Sequence[float]) -> np.ndarray:
    """x1, y1, x2, y2 as two points."""
    line = np.asarray(numbers, float).ravel()
    if len(line) != 4 or not (np.abs(line) < 2**30).all() or (line[:2] == line[2:]).all():
        raise InputError(f"The count line is {_text(line)}, but must be x1,y1,x2,y2: two different points, in pixels.")
    return line.reshape(2, 2)


def check_line_in_frame(line: np.ndarray, size: tuple[int, int]) -> None:
    """A line along the frame's edge is outside too, as no centre can cross it."""
    if not cv2.clipLine((1, 1, size[0] - 2, size[1] - 2), *line.round().astype(int).tolist())[0]:
        raise InputError(
            f"The count line {_text(line)} lies outside the {size[0]}×{size[1]} frame. Give x1,y1,x2,y2 in its "
            f"pixels, such as {size[0] // 2},0,{size[0] // 2},{size[1]} for parts that move sideways."
        )


def _text(line: np.ndarray) -> str:
    return ",".join(f"{value:g}" for value in line.ravel())


@dataclass
class _Part:
    votes: collections.defaultdict[str, float] = field(default_factory=lambda: collections.defaultdict(float))
    place: tuple[float, float] | None = None  # along and across the line, when it was last clear of it
    counted: bool = False


class LineCounter:
    """Either direction counts. A part's class is the one with the highest total score on its way to the line."""

    def __init__(self, line: np.ndarray, detector: Detector, confidence: float) -> None:
        self.counts = dict.fromkeys(detector.classes, 0)
        self._line, self._detector, self._confidence = line, detector, confidence
        self._length = float(np.linalg.norm(line[1] - line[0]))
        x, y = (line[1] - line[0]) / self._length
        self._axes = np.array([[x, y], [-y, x]])
        self._scene: object = None

    def update(self, image: np.ndarray, found: Instances, video: object = None) -> np.ndarray:
        """Returns each box's track, or 0. No part is followed into another `video`, or a frame of another size."""
        if self._scene != (video, image.shape):
            check_line_in_frame(self._line, (image.shape[1], image.shape[0]))
            self._scene, self._motion = (video, image.shape), _CommonMotion()
            self._track = self._detector.new_tracker(self._confidence)
            self._parts: dict[int, _Part] = {}
        distinct = _one_box_a_part(found.boxes)
        shift = self._motion.shift(image, found.select(distinct).above(self._confidence).boxes)
        tracks = np.zeros(len(found.boxes), int)
        tracks[distinct], alive = self._track(found.select(distinct), shift)
        self._parts = {track: self._parts.get(track) or _Part() for track in alive}
        for track, box, name, score in zip(tracks, *found, strict=True):
            if track:
                self._parts[track].votes[str(name)] += score
                self._move(self._parts[track], box)
        return tracks

    def _move(self, part: _Part, box: np.ndarray) -> None:
        along, across = self._axes @ ((box[:2] + box[2:]) / 2 - self._line[0])
        if part.counted or abs(across) <= _JITTER * box_sides(box).min():
            return
        before, part.place = part.place, (along, across)
        if before and before[1] * across < 0:
            crossing = before[0] + (along - before[0]) * before[1] / (before[1] - across)
            if 0 <= crossing <= self._length:
                part.counted = True
                self.counts[max(part.votes, key=part.votes.__getitem__)] += 1


def _one_box_a_part(boxes: np.ndarray) -> np.ndarray:
    """NMS leaves a part one box for each class that it may be. This keeps the first, which scores highest."""
    return ~np.tril(box_iou(boxes, boxes) > NMS_IOU, -1).any(axis=1)


class _CommonMotion:
    """The median optical flow at the parts, which move together whether the belt or the camera does.

    A tracker matches boxes by overlap, so it would lose a small part that moves by its own length in a frame.
    """

    def __init__(self) -> None:
        self._grey: np.ndarray | None = None
        self._points: np.ndarray | None = None
        self._shift = np.zeros(2)

    def shift(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """In pixels since the last frame. With no part to follow, the motion is taken to go on."""
        zoom = min(_FLOW_SIDE / max(image.shape), 1)
        grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        if self._grey is not None and self._points is not None:
            moved, followed, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, self._points, self._points.copy())
            if followed.any():
                self._shift = np.median((moved - self._points).reshape(-1, 2)[followed.ravel() > 0], axis=0) / zoom
        on_parts = Sample(grey).region(boxes * zoom + [-2, -2, 2, 2]).astype(np.uint8)
        self._grey, self._points = grey, cv2.goodFeaturesToTrack(grey, _FLOW_POINTS, 0.05, 3, mask=on_parts)
        return self._shift
