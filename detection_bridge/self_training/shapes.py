"""Classes that differ in size alone. Whatever a network sees between them is an accident of the renders."""

from collections.abc import Mapping, Sequence

import numpy as np
import trimesh
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from ...data.rendering.bodies import Body, typical_diameter

_SAME_LENGTH = 0.025  # of the diameter
_SAME_MEASURE = 0.1  # as a natural logarithm
_OTHER_SIZE = 0.05  # the same


def sharing_of_looks(parts: Mapping[str, Sequence[Body]]) -> np.ndarray:
    """A matrix that spreads each class's probability evenly over the classes of its shape.

    Classes of one size, and those with colours of their own, keep theirs: only their look can tell them apart.
    """
    shapes = np.array([np.mean([_shape(body) for body in bodies], axis=0) for bodies in parts.values()])
    sizes = np.log([typical_diameter(list(bodies)) for bodies in parts.values()])
    plain = np.array([all(body.colours is None for body in bodies) for bodies in parts.values()])
    alike = (abs(shapes[:, None] - shapes).max(axis=-1) < 1) & (abs(sizes[:, None] - sizes) > _OTHER_SIZE)
    groups = connected_components(alike & plain & plain[:, None])[1]
    return (same := groups[:, None] == groups) / same.sum(axis=1)


def _shape(body: Body) -> np.ndarray:
    """Measures that do not change with size or pose, each in units of what counts as a difference."""
    points = body.points / body.diameter
    lengths = np.append(np.quantile(pdist(points[:600]), np.linspace(0.05, 0.95, 10)), 2 * points[:600].std(axis=0))
    area = trimesh.triangles.area(body.vertices[body.faces] / body.diameter).sum()
    measures = np.log([area, ConvexHull(points, qhull_options="QJ").volume ** (2 / 3)])
    return np.concatenate([lengths / _SAME_LENGTH, measures / _SAME_MEASURE])
