"""What the camera sees of a scene, and what blocks a ray."""

from dataclasses import dataclass

import numpy as np
from embreex import mesh_construction, rtcore_scene

from .camera import Camera, dot, unit
from .layout import Placed

SUPERSAMPLE = 2  # rays a pixel, along its diagonal


@dataclass(frozen=True)
class Surface:
    """The points where camera rays meet a body, one row each, ordered by body."""

    samples: np.ndarray  # flat indices into (height, width, SUPERSAMPLE)
    owner: np.ndarray  # indices into the placed bodies
    face: np.ndarray  # indices into the owner's faces
    position: np.ndarray
    normal: np.ndarray  # smooth, and on the camera's side
    view: np.ndarray  # the direction of the ray


class Scene:
    def __init__(self, placed: list[Placed], camera: Camera) -> None:
        self.placed, self.camera = placed, camera
        vertices = [item.to_world(item.body.vertices) for item in placed]
        starts = np.cumsum([0, *map(len, vertices)], dtype=np.int32)
        faces = [item.body.faces + start for item, start in zip(placed, starts, strict=False)]
        self._first_face = np.cumsum([0, *map(len, faces)])
        self._embree = rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(self._embree, np.concatenate(vertices), np.concatenate(faces))
        outlines = [camera.project(points).T.copy() for points in vertices]
        self.whole_boxes = np.array([[*points.min(axis=1), *points.max(axis=1)] for points in outlines])

    def blocked(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        directions = np.ascontiguousarray(np.broadcast_to(directions, origins.shape), np.float32)
        return self._embree.run(np.ascontiguousarray(origins, np.float32), directions, query="OCCLUDED") != -1

    def visible(self) -> Surface:
        """Traces only the samples in some body's outline: most of an image is floor."""
        wanted = np.zeros((*self.camera.size[::-1], SUPERSAMPLE), bool)
        for left, top, right, bottom in (self.whole_boxes + np.array([0, 0, 1, 1])).clip(0).astype(int):
            wanted[top:bottom, left:right] = True
        samples, (y, x, offsets) = np.flatnonzero(wanted), np.nonzero(wanted)
        rays = self.camera.rays(np.column_stack([x, y]) + (offsets[:, None] + 0.5) / SUPERSAMPLE)
        hits = self._embree.run(np.tile(self.camera.position, (len(rays), 1)), rays, output=1)
        found = np.flatnonzero(hits["primID"] >= 0)
        owner = np.searchsorted(self._first_face, hits["primID"][found], side="right") - 1
        order = np.argsort(owner, kind="stable")
        found, owner = found[order], owner[order]
        face, view = hits["primID"][found] - self._first_face[owner], rays[found]
        u, v = hits["u"][found], hits["v"][found]
        weights, normal = np.column_stack([1 - u - v, u, v]), np.empty_like(view)
        for item, rows in zip(self.placed, rows_by_owner(owner, len(self.placed)), strict=True):
            normal[rows] = np.einsum("nc,nci->ni", weights[rows], item.body.normals[face[rows]]) @ item.rotation.T
        flat = hits["Ng"][found]
        normal = unit(normal) * np.where(dot(normal, flat) * dot(flat, view) > 0, np.float32(-1), np.float32(1))
        position = self.camera.position + view * hits["tfar"][found, None]
        return Surface(samples[found], owner, face, position, normal, view)


def rows_by_owner(owner: np.ndarray, count: int) -> list[slice]:
    starts = np.searchsorted(owner, np.arange(count + 1))
    return list(map(slice, starts[:-1], starts[1:]))
