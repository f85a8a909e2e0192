"""Fewer triangles for the same shape."""

from collections.abc import Iterator

import fast_simplification
import numpy as np
import scipy.sparse
import trimesh
from scipy.spatial import KDTree

ENOUGH_FACES = 6000  # for most parts of a few hundred pixels
_LEAST_FACES = 64  # of one body: a handful of faces collapses to nothing
_TOLERANCE = 0.01  # of the longest side
_MAX_EXACT_FACES, _GRID = 500_000, 1024


def welded(vertices: np.ndarray, faces: np.ndarray) -> tuple[trimesh.Trimesh, np.ndarray]:
    """The mesh with coincident vertices merged, and which of `faces` it kept. Its longest side must be 1.

    In a huge mesh, all the vertices in one cell of a fine grid are merged, which bounds the memory of what follows.
    """
    if len(faces) <= _MAX_EXACT_FACES:
        return trimesh.Trimesh(vertices, faces), np.arange(len(faces))
    cells = np.zeros(len(vertices), np.int32)
    for column in vertices.T:
        cells = cells * _GRID + ((column - column.min()) * (_GRID - 1)).round().astype(np.int32)
    numbers = np.searchsorted(np.unique(cells), cells).astype(np.int32)
    means = np.column_stack([np.bincount(numbers, column) for column in vertices.T]) / np.bincount(numbers)[:, None]
    corners = numbers[faces]
    kept = np.flatnonzero((corners != np.roll(corners, 1, axis=1)).all(axis=1))
    return trimesh.Trimesh(means, corners[kept], process=False), kept


def thinned(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """About `ENOUGH_FACES` faces, or as many more as keep the surface in place. Its longest side must be 1."""
    if len(mesh.faces) <= ENOUGH_FACES:
        return mesh
    bodies, share = list(_bodies(mesh)), ENOUGH_FACES / len(mesh.faces)
    landmarks = _landmarks(mesh)
    while share < 1:
        pieces = [_simplified(vertices, faces, round(share * len(faces))) for vertices, faces in bodies]
        thin = trimesh.Trimesh(*trimesh.util.append_faces(*zip(*pieces, strict=True)))
        if _distances(landmarks, thin).max() < _TOLERANCE and _distances(_landmarks(thin), mesh).max() < _TOLERANCE:
            return thin
        share *= 3
    return mesh


def _bodies(mesh: trimesh.Trimesh) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The vertices and faces of each connected piece."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    edges = faces[:, :2].ravel(), faces[:, 1:].ravel()
    graph = scipy.sparse.coo_array((np.ones(len(edges[0]), bool), edges), (len(vertices),) * 2)
    owner = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][faces[:, 0]]
    order = np.argsort(owner, kind="stable")
    for own in np.split(faces[order], np.flatnonzero(np.diff(owner[order])) + 1):
        used, renumbered = np.unique(own, return_inverse=True)
        yield vertices[used], renumbered.reshape(-1, 3)


def _simplified(vertices: np.ndarray, faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    count, size = max(count, _LEAST_FACES), np.ptp(vertices, axis=0).max()
    if len(faces) <= count:
        return vertices, faces
    fewer = fast_simplification.simplify(vertices / size, faces, target_count=count)  # its thresholds are absolute
    return (fewer[0] * size, fewer[1]) if len(fewer[1]) else (vertices, faces)


def _landmarks(mesh: trimesh.Trimesh, count: int = 4000) -> np.ndarray:
    """Points spread by area, and corners, which are many on a small feature such as a pin."""
    corners = np.random.default_rng(0).choice(mesh.faces.ravel(), count)
    return np.concatenate([trimesh.sample.sample_surface(mesh, count, seed=0)[0], mesh.vertices[corners]])


def _distances(points: np.ndarray, mesh: trimesh.Trimesh, tried: int = 8) -> np.ndarray:
    """An upper bound on each point's distance from the surface: that from the faces of the nearest samples."""
    samples, owners = trimesh.sample.sample_surface(mesh, 60_000, seed=1)[:2]
    every = np.arange(0, len(mesh.faces), len(mesh.faces) // 200_000 + 1)
    samples = np.concatenate([samples, mesh.triangles[every].mean(axis=1)])
    gaps, nearest = KDTree(samples).query(points, tried)
    triangles, repeated = mesh.triangles[np.concatenate([owners, every])[nearest.ravel()]], points.repeat(tried, axis=0)
    with np.errstate(all="ignore"):  # a face with no area gives NaN, which fmin passes over
        exact = np.linalg.norm(trimesh.triangles.closest_point(triangles, repeated) - repeated, axis=1)
    return np.fmin(gaps, exact.reshape(-1, tried)).min(axis=1)
