"""Light. Values are linear RGB, in which a white floor in the open is 1."""

from dataclasses import dataclass

import cv2
import numpy as np

from .camera import dot, unit
from .materials import Material
from .tracing import Scene, Surface

_OFFSET = 2e-3  # keeps a ray from meeting the surface that it leaves
_SHADOW_CELL = 2  # pixels between the floor points whose shadows are traced


@dataclass(frozen=True)
class Lighting:
    directions: np.ndarray  # (lamps, 3) towards each lamp; the first casts the shadows
    colours: np.ndarray  # (lamps, 3)
    ambient: np.ndarray  # (3,)
    softness: float
    room: np.ndarray  # (3, waves) the light and dark patches that polished metal mirrors


def random_lighting(rng: np.random.Generator, level: float) -> Lighting:
    """`level` is how bright a white surface should be, roughly."""
    azimuth, height = rng.uniform(0, 2 * np.pi, 3), rng.uniform(0.35, 1, 3)
    reach = np.sqrt(1 - height**2)
    directions = np.column_stack([reach * np.cos(azimuth), reach * np.sin(azimuth), height])
    level *= np.exp(rng.normal(0, 0.25))
    tints = np.exp(rng.normal(0, 0.1, (4, 1)) * [-1, 0, 1] + rng.normal(0, 0.02, (4, 3)))
    direct = rng.uniform(0.1, 0.7)
    colours = tints[:3] * (level * direct * rng.dirichlet([4, 1, 1])[:, None] / 0.7)
    ambient, room = tints[3] * level * (1 - direct), rng.normal(0, 3, (3, 4))
    softness = rng.uniform(0.03, 0.35)
    return Lighting(directions.astype("f"), colours.astype("f"), ambient.astype("f"), softness, room.astype("f"))


def shade_floor(
    rng: np.random.Generator, scene: Scene, lighting: Lighting, floor: np.ndarray, depth: float
) -> np.ndarray:
    """Darkens the backdrop, by up to `depth`, where bodies hide the main lamp or the sky from it."""
    width, height = (-(-side // _SHADOW_CELL) for side in scene.camera.size)
    pixels = (np.mgrid[:height, :width][::-1].reshape(2, -1).T + 0.5) * _SHADOW_CELL
    points = scene.camera.floor_points(pixels) - np.array([0, 0, _OFFSET], np.float32)
    scatter = rng.standard_normal((2, *points.shape), np.float32)
    lamp = scene.blocked(points, lighting.directions[0] + lighting.softness * 0.6 * scatter[0])
    upwards = unit(scatter[1]) + np.array([0, 0, 1], np.float32)
    sky = scene.blocked(points, upwards) / 2 + scene.blocked(points, upwards * np.array([-1, -1, 1], np.float32)) / 2
    total = lighting.ambient.mean() + lighting.colours.mean(axis=1) @ lighting.directions[:, 2]
    lamp_share = lighting.colours[0].mean() * lighting.directions[0, 2] / total
    shade = cv2.GaussianBlur(lamp.astype("f").reshape(height, width), (0, 0), 0.6 + 4 * lighting.softness) * lamp_share
    shade += cv2.GaussianBlur(sky.astype("f").reshape(height, width), (0, 0), 1.2) * (1 - lamp_share)
    return floor * (1 - depth * cv2.resize(shade, scene.camera.size))[..., None]


def shade_surface(scene: Scene, surface: Surface, material: Material, light: Lighting, floor: np.ndarray) -> np.ndarray:
    """Diffuse and mirrored light from the lamps, the room and the shaded `floor`, for each surface point."""
    albedo, metal, roughness, normal = material
    origin = surface.position + _OFFSET * surface.normal
    facing = np.clip(-dot(normal, surface.view), 0, 1)
    mirrored = surface.view + 2 * facing * normal
    lamps = np.ones((len(normal), len(light.directions)), np.float32)
    lamps[:, 0] = ~scene.blocked(origin, light.directions[0])

    # The backdrop is a picture, so the floor's colour is looked up where the mirrored ray lands in that picture.
    reach = np.minimum(origin[:, 2:] / np.maximum(-mirrored[:, 2:], 0.1), 1)
    columns, rows = scene.camera.project(origin + mirrored * reach).astype(int).T
    ground = cv2.blur(floor, (5, 5))[rows.clip(0, floor.shape[0] - 1), columns.clip(0, floor.shape[1] - 1)]

    up = 0.5 + 0.5 * normal[:, 2:]
    diffuse = up * light.ambient + (1 - up) * 0.7 * ground
    diffuse += (np.maximum(normal @ light.directions.T, 0) * lamps) @ light.colours

    spread = 0.5 * roughness**2 + 0.3 * light.softness**2 + 0.01
    glints = np.exp(np.maximum((mirrored @ light.directions.T - 1) / spread, -30)) * lamps / (0.1 + 2 * spread)
    patches = np.sin(mirrored @ light.room) @ np.full((light.room.shape[1], 1), 0.55, np.float32)
    sky = (light.ambient + 0.3 * light.colours.sum(axis=0)) * np.exp(patches * (1 - roughness)) + glints @ light.colours
    above = np.clip(0.5 + mirrored[:, 2:] / (0.1 + 2 * roughness), 0, 1)
    mirror = above * sky + (1 - above) * ground
    mirror *= 1 - scene.blocked(origin, mirrored)[:, None] * (0.65 - 0.4 * roughness)

    reflectance = metal * albedo + (1 - metal) * 0.04
    reflectance += (1 - reflectance) * (1 - facing) ** 5 * (1 - roughness) * 0.6
    return (1 - metal) * albedo * diffuse + reflectance * mirror


def shade_like_a_viewer(scene: Scene, surface: Surface) -> np.ndarray:
    """A CAD viewer's look: matt grey or the mesh's own colours, lit from the camera."""
    albedo = np.full_like(surface.normal, 0.36)
    for index, item in enumerate(scene.placed):
        if item.body.colours is not None:
            albedo[surface.owner == index] = item.body.colours[surface.face[surface.owner == index]] ** 2
    return albedo * (0.15 + 0.85 * abs(dot(surface.normal, surface.view)))
