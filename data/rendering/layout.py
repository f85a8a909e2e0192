"""Where the bodies lie: each is lowered onto the floor, or onto those that came before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from .bodies import Body
from .camera import Camera

_CELL_PX = 2.0
_MAX_LEAN = np.radians(35)
_TUMBLED = 0.06  # the share of parts in no resting pose, as if held or wedged
_WHOLE = 0.85
_ALIGNED_WITHIN = np.radians(3)
_DOWN = np.array([0.0, 0.0, -1.0])


@dataclass(frozen=True)
class Placed:
    body: Body
    rotation: np.ndarray  # (3, 3)
    position: np.ndarray  # (3,)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return points @ self.rotation.T + self.position


class _Heap:
    """The height of what lies on the floor so far, on a grid that covers the view."""

    def __init__(self, camera: Camera, margin: float) -> None:
        corners = camera.floor_points(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * camera.size)[:, :2]
        self.origin, span = corners.min(axis=0) - margin, np.ptp(corners, axis=0) + 2 * margin
        self.cell = max(_CELL_PX / camera.px_per_unit, span.max() / 1500, 0.02)
        self.heights = np.zeros((span / self.cell).astype(int) + 1, np.float32)

    def _cells(self, points: np.ndarray) -> np.ndarray:
        return ((points[:, :2] - self.origin) / self.cell).astype(int).clip(0, np.subtract(self.heights.shape, 1)).T

    def under(self, points: np.ndarray) -> np.ndarray:
        return self.heights[tuple(self._cells(points))]

    def add(self, points: np.ndarray) -> None:
        cells = self._cells(points)
        np.maximum.at(self.heights, tuple(cells), points[:, 2])
        window = tuple(map(slice, cells.min(axis=1), cells.max(axis=1) + 1))
        self.heights[window] = cv2.morphologyEx(self.heights[window], cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))


def lay_out(
    rng: np.random.Generator,
    bodies: list[Body],
    camera: Camera,
    heaped: bool = True,
    aligned: tuple[float, float] = (0, 0),
) -> list[Placed]:
    """Scatters the bodies over the view, in heaps or apart. One that finds no place to rest is left out."""
    heap = _Heap(camera, margin=max(body.diameter for body in bodies))
    huddle = rng.choice([0.1, 0.35, 0.75]) * heaped
    placed: list[Placed] = []
    for body in bodies:
        for _ in range(3 if huddle else 8):
            spot = camera.floor_points(_random_pixel(rng, body, camera))[0]
            if placed and rng.random() < huddle:
                other = placed[rng.integers(len(placed))]
                spot[:2] = other.position[:2] + rng.normal(0, 0.35 * (body.diameter + other.body.diameter), 2)
            pose = _random_pose(rng, body, aligned)
            if not huddle and heap.under(1.15 * pose.apply(body.points[::4]) + spot).any():
                continue
            if settled := _settle(body, pose, spot, heap):
                heap.add(settled.to_world(body.points))
                placed.append(settled)
                break
    return placed


def _random_pixel(rng: np.random.Generator, body: Body, camera: Camera) -> np.ndarray:
    """Mostly far enough from the rim to show the body whole: a detector that sees few whole parts boxes pieces."""
    radius = body.diameter / 2 * camera.px_per_unit if body.name and rng.random() < _WHOLE else 0
    margin = np.minimum(0.8 * radius, np.divide(camera.size, 2))
    return rng.uniform(margin, camera.size - margin)[None]


def _random_pose(rng: np.random.Generator, body: Body, aligned: tuple[float, float]) -> Rotation:
    if rng.random() < _TUMBLED:
        return Rotation.from_quat(rng.normal(size=4))
    down = body.downs[rng.choice(len(body.downs), p=body.down_odds)]
    resting, angle = _turn(down, _DOWN), rng.uniform(0, 2 * np.pi)
    if (draw := rng.random()) < sum(aligned):
        quarters = 2 * rng.integers(2) + (draw > aligned[0])
        angle = quarters * np.pi / 2 - _heading(resting.apply(body.points)) + rng.normal(0, _ALIGNED_WITHIN)
    return Rotation.from_rotvec([0, 0, angle]) * resting


def _heading(points: np.ndarray) -> float:
    """The angle from x to the long side of the least rectangle round the points, seen from above."""
    _, (along, across), degrees = cv2.minAreaRect(points[:, :2].astype(np.float32))
    return np.radians(degrees + 90 * (across > along))


def _turn(start: np.ndarray, end: np.ndarray) -> Rotation:
    """The shortest rotation from one unit vector to another; between opposite ones, which are vertical, about x."""
    (a, b, c), (x, y, z), cosine = start, end, start @ end
    return Rotation.from_quat(
        [b * z - c * y, c * x - a * z, a * y - b * x, 1 + cosine] if cosine > -1 + 1e-9 else [1, 0, 0, 0]
    )


def _settle(body: Body, pose: Rotation, spot: np.ndarray, heap: _Heap) -> Placed | None:
    """Leans the body on what is under it, and lowers it until it touches. None if it would slide off."""
    rotation = pose.as_matrix()
    points = body.points @ rotation.T
    ground = heap.under(points + spot)
    if ground.any():
        # It tips until its centre of mass is lowest: onto the hull facet of the needed lifts above that centre.
        lifts = np.column_stack([points[:, :2], ground - points[:, 2]])
        facets = ConvexHull(lifts, qhull_options="QJ").equations
        facets = facets[facets[:, 2] > 1e-6]
        up = facets[np.argmin(-facets[:, 3] / facets[:, 2]), :3]
        if up[2] < np.cos(_MAX_LEAN):
            return None
        rotation = _turn(-_DOWN, up).as_matrix() @ rotation
        points = body.points @ rotation.T
        ground = heap.under(points + spot)
    height = max((ground - points[:, 2]).max(), -(body.vertices @ rotation[2]).min())
    if height + points[:, 2].min() > 0.3 * body.diameter:  # perched on top of something tall
        return None
    return Placed(body, rotation.astype(np.float32), np.array([spot[0], spot[1], height], np.float32))


def resting_outlines(bodies: Sequence[Body], angles: np.ndarray, count: int) -> np.ndarray:
    """(3, angles, count, 2): the width and height of resting bodies, from a far camera at each of these degrees.

    They are turned at random, across the frame, and down it.
    """
    rng, radians = np.random.default_rng(0), np.radians(angles)
    axes = np.vstack([[1, 0, 0], np.column_stack([0 * radians, np.sin(radians), np.cos(radians)])])
    hulls = [body.points[ConvexHull(body.points, qhull_options="QJ").vertices] for body in bodies]
    outlines = np.empty((3, len(angles), count, 2))
    for index in range(count):
        points = _random_pose(rng, bodies[index % len(bodies)], (0, 0)).apply(hulls[index % len(bodies)])
        across = rng.integers(2) * np.pi - _heading(points) + rng.normal(0, _ALIGNED_WITHIN)
        turns = Rotation.from_rotvec(np.outer([0, across, across + np.pi / 2], [0, 0, 1])).as_matrix()
        extents = np.ptp(axes @ turns @ points.T, axis=-1)
        outlines[:, :, index, 0], outlines[:, :, index, 1] = extents[:, :1], extents[:, 1:]
    return outlines
