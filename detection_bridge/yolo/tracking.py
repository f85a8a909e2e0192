"""Ultralytics' BoT-SORT in the child process, with the parts' common motion in place of the camera's."""

from types import SimpleNamespace

import numpy as np
from ultralytics.engine.results import Boxes
from ultralytics.trackers import BOTSORT
from ultralytics.trackers.utils.stracks import multi_gmc

from ..confidence import FAINTEST_TRACKED

_SETTINGS = {
    "track_low_thresh": FAINTEST_TRACKED,
    "track_buffer": 30,  # frames for which a lost part is remembered
    "match_thresh": 0.8,
    "fuse_score": False,  # with it, a part that scores under 0.3 could never be confirmed
    "gmc_method": None,
    "with_reid": False,
    "proximity_thresh": 0.5,
    "appearance_thresh": 0.8,
}


class Tracker:
    def __init__(self, confidence: float) -> None:
        """A box that scores `confidence` starts a track. A fainter one can only go on with one."""
        self._tracker = BOTSORT(SimpleNamespace(track_high_thresh=confidence, new_track_thresh=confidence, **_SETTINGS))

    def update(self, boxes: np.ndarray, scores: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, set[int]]:
        """Returns each box's track or 0, and all tracks that may yet go on. `shift` is since the last frame."""
        multi_gmc(self._remembered(), np.column_stack([np.eye(2), shift]))
        self._tracker.update(Boxes(np.column_stack([boxes, scores, np.zeros_like(scores)]), orig_shape=(0, 0)))
        tracks = np.zeros(len(boxes), int)
        for track in self._tracker.tracked_stracks:  # unconfirmed ones too, or a fast part would be first seen late
            if track.frame_id == self._tracker.frame_id:
                tracks[int(track.idx)] = track.track_id
        return tracks, {track.track_id for track in self._remembered()}

    def _remembered(self) -> list:
        return [*self._tracker.tracked_stracks, *self._tracker.lost_stracks]
