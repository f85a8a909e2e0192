"""One labelled image from one seed."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..instances import box_areas, boxes_of
from ..sample import Sample
from . import shading
from .arrangement import UNKNOWN, Arrangement
from .backdrops import random_backdrop
from .bodies import Body, typical_diameter
from .camera import Camera, random_camera
from .layout import lay_out
from .materials import random_materials
from .occluders import occlude
from .sensor import develop, random_sensor
from .tracing import SUPERSAMPLE, Scene, Surface

_VIEWER_BACKGROUND = 0.8
_DARK_FLOOR = 0.12  # a third of a plain part's albedo; on a lighter grey it would hardly show
_BRIGHTLY_LIT = 0.12  # a dark floor may be dark by its colour, under lamps that make the parts glare
_HAND_HELD = 1.6  # a camera whose scale varies by this factor may be held askew too
_ROLLS = (4.0, 18.0)
_MIN_PIXELS = 6
_MIN_VISIBLE_BOX = 0.2  # of a part's whole box: a sliver at the rim or under a heap cannot be told from anything else
_DENSEST = 18  # parts in each 256×256 pixels
MOST_PARTS = 400  # in an image


@dataclass(frozen=True)
class Renderer:
    parts: dict[str, list[Body]]
    distractors: list[Body]
    photos: list[np.ndarray]
    size: tuple[int, int]
    randomized: bool
    part_px: tuple[float, float]
    elevation: tuple[float, float]
    seed: int
    arrangement: Arrangement = UNKNOWN
    fixtures: Sequence[Body] = ()
    most_parts: int = MOST_PARTS

    @functools.cached_property
    def plain_floor(self) -> float:
        """Dark if the photos' floor is. A CycleGAN keeps light things light, even if that swaps part and floor."""
        greys = [np.median(photo[::8, ::8]) for photo in self.photos]
        level = float(np.median(greys or 255) / 255) ** 2
        return level if level < _DARK_FLOOR else _VIEWER_BACKGROUND

    def name(self, index: int) -> str:
        return f"{index:06d}"

    def render(self, index: int) -> Sample:
        """The image depends on the seed and `index` alone, however the work is shared out."""
        rng, part_px, camera = self._view(index)
        heaped = rng.random() < self.arrangement.heaped
        bodies = self._choose_bodies(rng, part_px, heaped)
        scene = Scene(lay_out(rng, bodies, camera, heaped, self.arrangement.aligned), camera)
        if not self.randomized:
            return plain_sample(scene, self.plain_floor)
        surface = scene.visible()
        floor = np.square(random_backdrop(rng, self.size, self.photos) / np.float32(255))
        level = 0.4 + 0.9 * float(floor[::8, ::8].max(axis=2).mean())
        if rng.random() < _BRIGHTLY_LIT:
            level = rng.uniform(1, 2.5)
        lighting = shading.random_lighting(rng, level)
        materials = random_materials(rng, scene, surface, floor, np.array(self.arrangement.colours))
        floor = shading.shade_floor(rng, scene, lighting, floor, depth=rng.uniform(0.45, 0.95))
        colours = shading.shade_surface(scene, surface, materials, lighting, floor)
        image, covered = over(floor, surface, colours), None
        if heaped:
            texture = np.square(random_backdrop(rng, self.size, self.photos) / np.float32(255))
            covered = occlude(rng, image, scene.whole_boxes[[bool(p.body.name) for p in scene.placed]], texture)
        return labelled(random_sensor(rng, image), scene, surface, covered)

    def elevation_of(self, index: int) -> float:
        return float(np.degrees(np.arcsin(np.clip(-self._view(index)[2].axes[2, 2], -1, 1))))

    def _view(self, index: int) -> tuple[np.random.Generator, float, Camera]:
        rng = np.random.default_rng([self.seed, index])
        part_px = float(np.exp(rng.uniform(*np.log(self.part_px))))
        roll = rng.choice(_ROLLS) if self.part_px[1] > _HAND_HELD * self.part_px[0] else _ROLLS[0]
        return rng, part_px, random_camera(rng, self.size, part_px, self.elevation, roll)

    def _choose_bodies(self, rng: np.random.Generator, part_px: float, heaped: bool) -> list[Body]:
        classes = list(self.parts.values())
        footprint = part_px**2 * np.mean([typical_diameter(variants) ** 2 for variants in classes])
        room = np.prod(self.size) * min(0.8 / footprint, _DENSEST / 256**2)
        # Parts that lie apart hide nothing, so the more of them there are, the more each image teaches.
        count = int(
            np.clip(np.ceil(room * (rng.uniform(0.25, 1) if heaped else rng.uniform(0.6, 1.6))), 1, self.most_parts)
        )
        bodies = [
            group[rng.integers(len(group))] for group in (classes[i] for i in rng.integers(len(classes), size=count))
        ]
        if self.randomized:
            coloured = sum(body.colours is not None for body in bodies)
            for _ in range(rng.poisson(0.5 + 0.1 * count + 0.4 * coloured)):
                distractor = self.distractors[rng.integers(len(self.distractors))].scaled(np.exp(rng.normal(0, 0.5)))
                bodies.insert(rng.integers(1, len(bodies) + 1), distractor)
            for _ in range(rng.poisson(0.5 + 0.15 * count) if self.fixtures else 0):
                bodies.insert(rng.integers(1, len(bodies) + 1), self.fixtures[int(rng.integers(len(self.fixtures)))])
        return bodies


def plain_sample(scene: Scene, floor_level: float = _VIEWER_BACKGROUND) -> Sample:
    surface, floor = scene.visible(), np.full((*scene.camera.size[::-1], 3), floor_level, np.float32)
    return labelled(develop(over(floor, surface, shading.shade_like_a_viewer(scene, surface))), scene, surface)


def over(floor: np.ndarray, surface: Surface, colours: np.ndarray) -> np.ndarray:
    """Lays the surface's samples over the floor. Each covers its share of one pixel."""
    pixels = surface.samples // SUPERSAMPLE
    change = (colours.clip(0, 3) - floor.reshape(-1, 3)[pixels]) / SUPERSAMPLE
    sums = [np.bincount(pixels, channel, floor.size // 3).astype("f").reshape(floor.shape[:2]) for channel in change.T]
    return floor + cv2.merge(sums)


def labelled(image: np.ndarray, scene: Scene, surface: Surface, covered: np.ndarray | None = None) -> Sample:
    is_part = np.array([item.body.name is not None for item in scene.placed])
    owners = np.zeros((*image.shape[:2], SUPERSAMPLE), np.uint16)
    owners.flat[surface.samples] = (surface.owner + 1) * is_part[surface.owner]
    mask = np.maximum.reduce(list(np.moveaxis(owners, 2, 0)))
    if covered is not None:
        mask[covered] = 0
    boxes = boxes_of(mask, len(scene.placed))
    areas = np.bincount(mask.ravel(), minlength=len(boxes) + 1)[1:]
    whole = np.minimum(box_areas(scene.whole_boxes), mask.size)
    keep = (areas >= _MIN_PIXELS) & (box_areas(boxes) >= _MIN_VISIBLE_BOX * whole)
    return Sample(image, boxes=boxes, names=tuple(item.body.name or "" for item in scene.placed), mask=mask).select(
        keep
    )
