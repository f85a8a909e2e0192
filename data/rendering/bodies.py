"""Meshes made ready to render: thinned, centred, with smooth normals and the poses that they rest in."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
import trimesh
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import pdist

from ..formats.cad import MAX_SIZE_RATIO, Z_UP, Catalogue, Part
from .thinning import thinned, welded

_CREASE = np.cos(np.radians(35))
_AS_DRAWN, _ALIGNED = 0.35, np.cos(np.radians(10))
_SPREAD = MAX_SIZE_RATIO**0.5


@dataclass(frozen=True)
class Body:
    """A rigid shape with its centre of mass at the origin and its longest axis along z."""

    name: str | None  # its class, or None for a distractor
    vertices: np.ndarray  # (v, 3)
    faces: np.ndarray  # (f, 3)
    normals: np.ndarray  # (f, 3 corners, 3)
    colours: np.ndarray | None  # (f, 3)
    points: np.ndarray  # (p, 3) on the surface, for finding contacts
    downs: np.ndarray  # (r, 3) the directions that can point down when it rests
    down_odds: np.ndarray  # (r,)
    diameter: float
    centre: np.ndarray  # (3,) of mass, in the CAD file's coordinates
    axes: np.ndarray  # (3, 3) columns: its own axes, in those coordinates
    material: str = ""  # metal or plastic, if the user has said

    def scaled(self, factor: float) -> "Body":
        scale = np.float32(factor)
        return replace(
            self, vertices=self.vertices * scale, points=self.points * scale, diameter=self.diameter * factor
        )


def prepare_parts(catalogue: Catalogue) -> dict[str, list[Body]]:
    """The variants of each class, scaled together so that a typical part has a diameter of 1.

    A part more than four times larger or smaller than that is brought to that bound: one image could not show both
    it and the rest, and the cause is often a file in another unit.
    """
    bodies = [body_of(part) for part in catalogue.parts]
    classes = {name: [body for body in bodies if body.name == name] for name in catalogue.classes}
    typical = np.exp(np.median([np.log(typical_diameter(variants)) for variants in classes.values()]))
    smallest, largest = (pick(body.diameter for body in bodies) for pick in (min, max))
    if largest <= MAX_SIZE_RATIO * smallest:  # then no part need change its proportion to the others
        typical = np.clip(typical, largest / _SPREAD, smallest * _SPREAD)
    return {
        name: [b.scaled(np.clip(b.diameter / typical, 1 / _SPREAD, _SPREAD) / b.diameter) for b in group]
        for name, group in classes.items()
    }


def prepare_fixtures(catalogue: Catalogue, parts: dict[str, list[Body]]) -> list[Body]:
    """Bodies with no class, in proportion to the prepared `parts`, and within the same bounds."""
    if not catalogue.fixtures:
        return []
    drawn = [[body_of(part) for part in catalogue.parts if part.name == name] for name in parts]
    scale = np.median([typical_diameter(a) / typical_diameter(b) for a, b in zip(parts.values(), drawn, strict=True)])
    bodies = [replace(body_of(part), name=None) for part in catalogue.fixtures]
    return [body.scaled(min(scale, _SPREAD / body.diameter)) for body in bodies]


def body_of(part: Part) -> Body:
    return replace(make_body(part.name, part.vertices, part.faces, part.colours, part.up), material=part.material)


def typical_diameter(variants: list[Body]) -> float:
    return float(np.exp(np.median(np.log([body.diameter for body in variants]))))


def is_safe_to_mirror(parts: dict[str, list[Body]]) -> bool:
    """Whether every part looks like its own mirror image, and no two classes could be a left and a right hand."""
    bodies = [body for variants in parts.values() for body in variants]
    for body in bodies:
        surface = KDTree(body.points)
        gaps = [np.percentile(surface.query(body.points * flip)[0], 97) for flip in 1 - 2 * np.eye(3)]
        if min(gaps) > 0.05 * body.diameter:
            return False
    spreads = [(body.name, np.log(body.points.std(axis=0) + 1e-3)) for body in bodies]
    return all(a == b or abs(one - other).max() > 0.08 for (a, one), (b, other) in itertools.combinations(spreads, 2))


def make_body(
    name: str | None,
    vertices: np.ndarray,
    faces: np.ndarray,
    colours: np.ndarray | None = None,
    up: tuple[int, int, int] = Z_UP,
) -> Body:
    size = np.ptp(vertices, axis=0).max()
    full, kept = welded((vertices - vertices.mean(axis=0)) / size, faces)
    mesh = thinned(full)
    if colours is not None:
        colours = colours[kept if mesh is full else kept[KDTree(full.triangles_center).query(mesh.triangles_center)[1]]]
    points = trimesh.sample.sample_surface(mesh, 1500, seed=0)[0]
    solid = mesh.is_volume and mesh.volume > 1e-9
    centre = mesh.center_mass if solid else points.mean(axis=0)
    axes = np.linalg.eigh(np.cov(points.T))[1]
    axes[:, 0] *= np.linalg.det(axes)  # a rotation, never a mirror image
    mesh = trimesh.Trimesh((mesh.vertices - centre) @ axes, mesh.faces, process=False)
    # A sheet has no hull, so every shape is given a hair's thickness.
    hull = ConvexHull(
        np.concatenate([mesh.vertices + offset for offset in ([1e-5, 0, 0], [-1e-5, 0, 0])]), qhull_options="Q12"
    )
    corners = hull.points[hull.vertices]
    downs, odds = _resting_poses(hull, drawn_down=-(np.array(up) @ axes))
    points = np.concatenate([(points - centre) @ axes, corners[:: len(corners) // 300 + 1]])
    body = Body(
        name,
        np.array(mesh.vertices, np.float32),
        np.array(mesh.faces, np.int32),
        _corner_normals(mesh),
        None if colours is None else colours.astype(np.float32),
        points.astype(np.float32),
        downs,
        odds,
        float(pdist(corners[:: len(corners) // 1500 + 1]).max()),
        centre * size + vertices.mean(axis=0),
        axes,
    )
    return body.scaled(size)


def _corner_normals(mesh: trimesh.Trimesh) -> np.ndarray:
    """At each corner, the mean normal of the faces that meet there without a crease, whichever way they are wound."""
    normals = np.array(mesh.face_normals)
    meeting = scipy.sparse.coo_array(scipy.sparse.csr_array(mesh.faces_sparse)[mesh.faces.ravel()])
    cosines = np.einsum("ij,ij->i", normals[meeting.row // 3], normals[meeting.col])
    weights = np.sign(cosines) * (abs(cosines) > _CREASE) * mesh.area_faces[meeting.col]
    sums = scipy.sparse.coo_array((weights, (meeting.row, meeting.col)), meeting.shape) @ normals
    return (sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-20)).reshape(-1, 3, 3).astype(np.float32)


def _resting_poses(hull: ConvexHull, drawn_down: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hull's faces that lie under the centre of mass, and how often each is found underneath.

    The lowest poses are the usual ones. A higher one counts by how wide its footing is for its height, so a screw
    sometimes stands on its head and a ring hardly ever on its edge. A part that stands better as it was drawn than
    upside down is taken to have a foot, and often stands on it.
    """
    planes = hull.equations[np.unique(hull.equations.round(3), axis=0, return_index=True)[1]]
    downs, heights = planes[:, :3], np.maximum(-planes[:, 3], 1e-6)
    overhang = np.array([(downs @ foot - heights).max() for foot in downs * heights[:, None]])
    stable = overhang <= max(overhang.min(), 0) + 1e-4
    downs, heights = downs[stable], heights[stable]
    corners = hull.points[hull.vertices]
    odds = np.ones(len(downs))
    for index in np.flatnonzero(heights > 1.2 * heights.min()):
        footing = corners[corners @ downs[index] > heights[index] - 0.004]
        width = 2 * np.sqrt(footing.var(axis=0).sum())
        odds[index] = 0.5 * min(0.7 * width / heights[index], 1) ** 1.5 * (heights.min() / heights[index]) ** 0.3
    # The many facets of a round side are one pose.
    odds /= (abs(np.log(heights[:, None] / heights)) < 0.04).sum(axis=1)
    odds /= odds.sum()
    drawn, upturned = downs @ drawn_down > _ALIGNED, downs @ drawn_down < -_ALIGNED
    if odds[drawn].max(initial=0) > 1.1 * odds[upturned].max(initial=0):
        odds = (1 - _AS_DRAWN) * odds + _AS_DRAWN * drawn / drawn.sum()
    return downs, odds
