"""The detector's own proposals, with which it joins the teacher, or stands in for it."""

from collections.abc import Sequence

import numpy as np

from ...data.sample import Sample
from ..yolo.process import Detector
from .proposals import Proposals, fused

_FAINTEST = 0.02
_VIEWS = (-1.0, 0.0, 1.5)  # in spreads of the camera's scale; larger views show small parts better
_WIDEST_SPREAD = 0.25


def student_views(
    detector: Detector, photo: Sample, classes: Sequence[str], zoom: float, spread: float
) -> list[Proposals]:
    """What it finds at a few zooms. They differ no more than the camera's scale does, as size may tell the class."""
    zooms = dict.fromkeys(zoom * np.exp(np.array(_VIEWS) * min(spread, _WIDEST_SPREAD)))
    return [fused([Proposals.of(detector(photo.image, _FAINTEST, float(view)), classes)]) for view in zooms]
