"""What may be done to an image and its reference before they are compared. Images are RGB uint8."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..errors import InputError
from ..folders import PathLike, read_json
from ..sample import Sample


class Lens(NamedTuple):
    matrix: np.ndarray  # (3, 3)
    distortion: np.ndarray  # OpenCV's k1, k2, p1, p2, ...


class Corrections(NamedTuple):
    equalise: bool = False  # the histogram of each image's lightness
    match_colours: bool = False  # gives each of the image's colours the reference's mean and deviation
    lens: Lens | None = None  # undistorts both

    def __call__(self, image: np.ndarray, reference: Sample) -> tuple[np.ndarray, Sample]:
        if self.lens:
            image, reference = Sample(image).undistorted(*self.lens).image, reference.undistorted(*self.lens)
        if self.match_colours:
            (mean, spread), (wanted_mean, wanted_spread) = cv2.meanStdDev(image), cv2.meanStdDev(reference.image)
            gain = wanted_spread / np.maximum(spread, 1)
            image = cv2.transform(image, np.hstack([np.diagflat(gain), wanted_mean - gain * mean]))
        if self.equalise:
            image, reference = _equalised(image), replace(reference, image=_equalised(reference.image))
        return image, reference


def read_lens(path: PathLike) -> Lens:
    try:
        stored = read_json(Path(path))
        lens = Lens(np.array(stored["camera_matrix"], float).reshape(3, 3), np.array(stored["distortion"], float))
        cv2.undistortPoints(np.zeros((1, 1, 2)), *lens)
    except (ValueError, KeyError, TypeError, cv2.error) as error:
        raise InputError(
            f"{path} is not a camera file ({type(error).__name__}). It must be JSON with a `camera_matrix` of 3×3 "
            "numbers and a `distortion` of 4, 5, 8, 12 or 14, as OpenCV's calibration gives them."
        ) from None
    return lens


def _equalised(image: np.ndarray) -> np.ndarray:
    lightness, *colour = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
    return cv2.cvtColor(cv2.merge([cv2.equalizeHist(lightness), *colour]), cv2.COLOR_YCrCb2RGB)
