"""A pinhole camera above the floor, which is the plane z = 0."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class Camera:
    position: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3) rows: right, down, forward
    focal: np.ndarray  # (2,) in pixels, across and down
    centre: np.ndarray  # (2,) the pixel straight ahead
    size: tuple[int, int]

    @property
    def px_per_unit(self) -> float:
        """The scale at the origin, which is the centre of the view."""
        return float(self.focal[0] / np.linalg.norm(self.position))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Unit directions through (n, 2) image points."""
        centred = (pixels.astype(np.float32) - self.centre) / self.focal
        return unit(centred @ self.axes[:2] + self.axes[2])

    def floor_points(self, pixels: np.ndarray) -> np.ndarray:
        rays = self.rays(pixels)
        return self.position - rays * (self.position[2] / rays[:, 2:])

    def project(self, points: np.ndarray) -> np.ndarray:
        local = (points - self.position) @ self.axes.T
        return local[:, :2] * (self.focal / np.maximum(local[:, 2:], 1e-3)) + self.centre


def random_camera(
    rng: np.random.Generator, size: tuple[int, int], part_px: float, elevation: tuple[float, float], roll: float = 4.0
) -> Camera:
    """Looks at the origin, where a length of 1 spans `part_px` pixels.

    `elevation` is in degrees above the floor, and `roll` is the standard deviation of its turn about its own axis.
    """
    degrees = rng.uniform(*elevation)
    axes = Rotation.from_euler("ZXZ", [0, -90 - degrees, rng.normal(0, roll)], degrees=True).as_matrix().T
    # Far enough that the horizon is out of view, and that no part comes near the lens.
    focal = max(max(size) * rng.uniform(1, 2.5) / np.sin(np.radians(degrees)), 10 * part_px)
    position, centre = -axes[2] * focal / part_px, np.divide(size, 2)
    return Camera(position.astype("f"), axes.astype("f"), np.full(2, focal, "f"), centre.astype("f"), size)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Row by row, as a column."""
    return np.einsum("...i,...i->...", a, b)[..., None]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(dot(vectors, vectors) + 1e-20)
