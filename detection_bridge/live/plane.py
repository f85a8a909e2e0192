"""The `calibrate` stage: one photo of a chessboard gives the mapping from pixels to millimetres on its plane."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy.ndimage
import scipy.optimize

from ...data.errors import InputError
from ...data.folders import PathLike, write_json
from ..yolo.viewing import as_rgb, same_shape

FORMAT = 1
_SEARCH_SIDE = 1600  # the board is looked for in a copy no longer than this
_MAX_ERROR = 0.05  # of a square; the corners of a flat board fit far better
_MIN_DISTORTION_GAIN = 1.5  # a distortion that divides the error by less is fitted to noise


class Plane(NamedTuple):
    size: tuple[int, int]  # of the photo
    homography: np.ndarray  # (3, 3) from undistorted pixels to millimetres
    distortion: float  # of Fitzgibbon's division model, about the photo's centre, with half its diagonal as unit

    def to_mm(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """`points` is (n, 2), in a frame of `size`: the photo's view, at any resolution."""
        if not same_shape(size, self.size) or (size[0] > size[1]) != (self.size[0] > self.size[1]):
            raise InputError(
                f"A frame is {size[0]}×{size[1]}, but the plane was calibrated on a {self.size[0]}×{self.size[1]} "
                "photo. Run `cad2real calibrate` on a frame from this camera."
            )
        centre = np.divide(self.size, 2)
        offsets = points * np.divide(self.size, size) - centre
        undistorted = centre + offsets / (1 + self.distortion * (offsets**2).sum(1, keepdims=True) / (centre @ centre))
        mapped = np.column_stack([undistorted, np.ones(len(points))]) @ self.homography.T
        return mapped[:, :2] / mapped[:, 2:]


def calibrate(image: PathLike, square_mm: float, out: PathLike) -> dict[str, Any]:
    """Writes the plane to `out`, and returns what it wrote.

    The origin is the board's inner corner at the photo's top left. x runs along the board to the right, and y down.
    """
    if not 0 < square_mm < np.inf:
        raise InputError(f"--square_mm is {square_mm}, but must be the side of one square, above 0.")
    out = Path(out)
    if out.exists() and not _stored(out):
        raise InputError(f"{out} is not one of cad2real's plane files, so it is left alone. Choose another --out.")
    grey = cv2.cvtColor(as_rgb(image, 0), cv2.COLOR_RGB2GRAY)
    if (corners := _find_corners(grey)) is None:
        raise InputError(
            f"No chessboard is found in {image}. Show a flat one of at least 4×4 squares, whole and in focus, "
            "with a white margin round it."
        )
    rows, columns = corners.shape[:2]
    places = np.stack(np.meshgrid(range(columns), range(rows)), axis=-1).reshape(-1, 2) * float(square_mm)
    plane, error = _fit(corners.reshape(-1, 2), places, (grey.shape[1], grey.shape[0]))
    if error > _MAX_ERROR * square_mm:
        raise InputError(f"The board in {image} is {error:.1f} mm off a plane. Lay it flat, and take another photo.")
    facts = {
        "cad2real_plane": FORMAT,
        "size": list(plane.size),
        "homography": plane.homography.tolist(),
        "distortion": plane.distortion,
        "corners": [columns, rows],
        "origin_px": corners[0, 0].round(1).tolist(),
        "error_mm": round(error, 4),
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    write_json(out, facts)
    return facts


def read_plane(path: PathLike) -> Plane:
    stored = _stored(Path(path))
    try:
        if stored["cad2real_plane"] <= FORMAT:
            homography = np.array(stored["homography"], float).reshape(3, 3)
            return Plane((int(stored["size"][0]), int(stored["size"][1])), homography, float(stored["distortion"]))
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is not a plane file. Give the --out of `cad2real calibrate`.") from None
    raise InputError(f"{path} was written by a newer cad2real. Upgrade to open it.")


def _stored(path: Path) -> dict[str, Any]:
    """Empty unless the file is ours."""
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) and "cad2real_plane" in stored else {}


def _find_corners(grey: np.ndarray) -> np.ndarray | None:
    """(rows, columns, 2) inner corners of a board of any size, from the photo's top left."""
    zoom = min(_SEARCH_SIDE / max(grey.shape), 1)
    small = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    flags = cv2.CALIB_CB_LARGER | cv2.CALIB_CB_EXHAUSTIVE | cv2.CALIB_CB_ACCURACY
    cv2.setRNGSeed(0)
    found, points, kinds = cv2.findChessboardCornersSBWithMeta(small, (3, 3), flags)
    if not found:
        return None
    corners = _inner(points.astype(float).reshape(*kinds.shape, 2), small)
    if min(corners.shape[:2]) < 3:
        return None
    corners = (corners + 0.5) / zoom  # OpenCV counts from a pixel's centre
    across, down = corners[0, -1] - corners[0, 0], corners[-1, 0] - corners[0, 0]
    if abs(across[0]) / np.linalg.norm(across) < abs(down[0]) / np.linalg.norm(down):
        corners, across, down = corners.swapaxes(0, 1), down, across
    return corners[:: 1 if down[1] > 0 else -1, :: 1 if across[0] > 0 else -1]


def _inner(corners: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """OpenCV may take the board's edge for one more row of corners. Only at a true one do four squares alternate."""
    down, across = (0.3 * step for step in np.gradient(corners, axis=(0, 1)))
    a, b, c, d = (
        scipy.ndimage.map_coordinates(grey, (corners + offset).T[::-1], float, order=1, mode="nearest").T
        for offset in (down + across, down - across, -down - across, across - down)
    )
    true = np.abs(a + c - b - d) > 2 * (np.abs(a - c) + np.abs(b - d))
    rows, columns = (np.flatnonzero(true.mean(axis) > 0.5) for axis in (1, 0))
    return corners[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) and len(columns) else corners[:0]


def _fit(corners: np.ndarray, places: np.ndarray, size: tuple[int, int]) -> tuple[Plane, float]:
    """The plane, and the root mean square of the corners' errors in millimetres."""

    def with_distortion(distortion: float) -> tuple[Plane, float]:
        undistorted = Plane(size, np.eye(3), distortion).to_mm(corners, size)
        plane = Plane(size, cv2.findHomography(undistorted, places)[0], distortion)
        return plane, float(np.sqrt(np.square(plane.to_mm(corners, size) - places).sum(axis=1).mean()))

    best = scipy.optimize.minimize_scalar(lambda k: with_distortion(k)[1], bounds=(-0.6, 0.6), method="bounded")
    pinhole, lens = with_distortion(0.0), with_distortion(float(best.x))
    return lens if lens[1] * _MIN_DISTORTION_GAIN < pinhole[1] else pinhole
