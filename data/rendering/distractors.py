"""Things that lie among the parts and are none of them, so that a detector does not take every solid for a part."""

import itertools
from collections.abc import Iterable

import numpy as np
import trimesh
from scipy.spatial import KDTree

from .bodies import Body, make_body

_SAME_SHAPE = 0.04  # the gap between two surfaces, as a share of their diameter


def make_distractors(parts: Iterable[Body] = (), count: int = 48) -> list[Body]:
    """Bodies of diameter 1. A part may well be a box or a bottle, so those with a part's shape are left out."""
    rng, makers = np.random.default_rng(0), (_lump, _shard, _wire, _box, _turned, _box)
    meshes = [makers[index % len(makers)](rng) for index in range(count)]
    bodies = [make_body(None, np.array(mesh.vertices), np.array(mesh.faces)) for mesh in meshes]
    shapes = [KDTree(part.points / part.diameter) for part in parts]
    scaled = [body.scaled(1 / body.diameter) for body in bodies]
    return [body for body in scaled if not any(_is_like(body, shape) for shape in shapes)]


def _is_like(body: Body, shape: KDTree) -> bool:
    """Whether the body's surface lies on the shape's, and is as large. Both are in their principal axes."""
    if abs(np.ptp(body.points, axis=0) - (shape.maxes - shape.mins)).max() > 2 * _SAME_SHAPE:
        return False
    flips = itertools.product((1, -1), repeat=3)
    return any(np.quantile(shape.query(body.points[::5] * flip)[0], 0.9) < _SAME_SHAPE for flip in flips)


def _box(rng: np.random.Generator) -> trimesh.Trimesh:
    return trimesh.creation.box(rng.uniform(0.25, 1, 3))


def _turned(rng: np.random.Generator) -> trimesh.Trimesh:
    """A can, a cup or a bottle."""
    heights = np.array([0, *np.sort(rng.uniform(0.4, 1, 2)), 1])
    foot, neck = rng.uniform(0.12, 0.45), rng.choice([0.35, 1, 1.3])
    radii = foot * np.array([1, rng.uniform(0.9, 1.2), neck, neck])
    return trimesh.creation.revolve([[0, 0], *zip(radii, heights, strict=True), [0, 1]], sections=20)


def _lump(rng: np.random.Generator) -> trimesh.Trimesh:
    ball = trimesh.creation.icosphere(2)
    bulge = 1 + 0.13 * np.sin(ball.vertices @ rng.normal(0, 2.5, (3, 4)) + rng.uniform(0, 6, 4)).sum(axis=1)
    return trimesh.Trimesh(ball.vertices * bulge[:, None] * rng.uniform(0.3, 1, 3), ball.faces)


def _shard(rng: np.random.Generator) -> trimesh.Trimesh:
    return trimesh.convex.convex_hull(rng.uniform(-1, 1, (rng.integers(6, 16), 3)) * rng.uniform(0.1, 1, 3))


def _wire(rng: np.random.Generator, rings: int = 30, sides: int = 6) -> trimesh.Trimesh:
    heading = rng.uniform(0.8, 1.6) * np.sin(np.linspace(0, rng.uniform(5, 10), rings) + rng.uniform(0, 6))[:, None]
    turn, radius = np.linspace(0, 2 * np.pi, sides, endpoint=False), rng.uniform(0.3, 0.9)
    x = np.cos(heading).cumsum(axis=0) - radius * np.sin(heading) * np.cos(turn)
    y = np.sin(heading).cumsum(axis=0) + radius * np.cos(heading) * np.cos(turn)
    grid = np.arange(rings * sides).reshape(rings, sides)
    beside = np.roll(grid, 1, axis=1)
    quads = np.stack([grid[:-1], grid[1:], beside[1:], beside[:-1]], axis=-1).reshape(-1, 4)
    return trimesh.Trimesh(np.stack(np.broadcast_arrays(x, y, radius * np.sin(turn)), -1).reshape(-1, 3), quads)
