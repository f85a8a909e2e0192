"""Stand-in pairs from a camera that never moves: plain frames, and lit, textured, noisy ones of the same scenes."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ...data.dataset import write_classes, write_sample
from ...data.formats.cad import read_cad
from ...data.rendering import shading
from ...data.rendering.bodies import prepare_parts
from ...data.rendering.camera import random_camera
from ...data.rendering.layout import lay_out
from ...data.rendering.materials import Material
from ...data.rendering.renderer import over, plain_sample
from ...data.rendering.sensor import develop
from ...data.rendering.tracing import Scene

_SIZE, _PART_PX, _ELEVATION = (256, 192), 56, 60
_PAIRS, _TESTS, _PARTS = 100, 30, 5
_COLOURS = np.array([[0.55, 0.4, 0.15], [0.5, 0.52, 0.55], [0.5, 0.1, 0.08]], np.float32)  # by class


def write_pairs(root: Path, new_poses: int) -> None:
    """Of the parts in `root/cad`: `renders` with `photos` of the first hundred, and `test-renders` with `test`."""
    parts = prepare_parts(read_cad(root / "cad"))
    classes, bodies, fixed = list(parts), [variants[0] for variants in parts.values()], np.random.default_rng(0)
    camera, lighting = random_camera(fixed, _SIZE, _PART_PX, (_ELEVATION,) * 2), shading.random_lighting(fixed, 1.0)
    weave = cv2.GaussianBlur(fixed.standard_normal(_SIZE[::-1], np.float32), (0, 0), 0.8)
    belt = (
        np.array([0.1, 0.16, 0.13], np.float32)
        * (1 + 0.3 * weave + np.linspace(-0.3, 0.3, _SIZE[0], dtype="f"))[..., None]
    )
    for index in range(-_TESTS, _PAIRS + new_poses):
        rng, name = np.random.default_rng([1, index + _TESTS]), f"{abs(index):04d}"
        scene = Scene(lay_out(rng, [bodies[i] for i in rng.integers(len(bodies), size=_PARTS)], camera), camera)
        plain, folders = plain_sample(scene), ("test-renders", "test") if index < 0 else ("renders", "photos")
        write_sample(root / folders[0], name, plain, classes)
        if index < _PAIRS:
            photo = replace(plain, image=_photo(rng, scene, classes, lighting, belt), mask=None)
            write_sample(root / folders[1], name, photo, classes)
    for folder in ("renders", "photos", "test-renders", "test"):
        write_classes(root / folder, classes)


def _photo(
    rng: np.random.Generator, scene: Scene, classes: list[str], lighting: shading.Lighting, belt: np.ndarray
) -> np.ndarray:
    surface = scene.visible()
    colours = _COLOURS[[classes.index(str(item.body.name)) for item in scene.placed]][surface.owner]
    speckle, half = rng.normal(1, 0.15, (len(colours), 1)).astype("f"), np.full((len(colours), 1), 0.5, "f")
    floor = shading.shade_floor(rng, scene, lighting, belt, depth=0.7)
    lit = shading.shade_surface(
        scene, surface, Material(colours * speckle, half, half, surface.normal), lighting, floor
    )
    image = develop(cv2.GaussianBlur(over(floor, surface, lit), (0, 0), 0.6))
    return (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)
