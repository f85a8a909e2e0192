"""What surfaces are made of. Colours are linear RGB."""

import colorsys
from typing import NamedTuple

import numpy as np

from .camera import unit
from .tracing import SUPERSAMPLE, Scene, Surface, rows_by_owner

# Steel and aluminium, blued zinc, brass and yellow zinc, copper and rust.
_METAL_TINTS = np.array([[1, 1, 1], [0.82, 0.94, 1], [1, 0.8, 0.45], [1, 0.68, 0.52]])
_METAL_ODDS = (0.58, 0.26, 0.08, 0.08)
_METAL = 0.5  # of the parts whose file gives no colour; the rest are plastic or painted
_SEEN_COLOURS = 0.5
_CAMOUFLAGED = 0.15
_OWN_COLOURS = 0.9  # not always: a CAD colour is often just how the designer told parts apart
_LOOKALIKES = 0.7  # distractors in a part's colour, without which any blob of that colour passes for the part


class Material(NamedTuple):
    """One row for each surface point."""

    albedo: np.ndarray  # (n, 3)
    metal: np.ndarray  # (n, 1) from 0 for plastic to 1
    roughness: np.ndarray  # (n, 1)
    normal: np.ndarray  # (n, 3) with the finish's bumps


def random_materials(
    rng: np.random.Generator, scene: Scene, surface: Surface, floor: np.ndarray, seen: np.ndarray
) -> Material:
    """`floor` is the backdrop, whose colour some parts take on, as dull metal does. `seen` are real parts' colours."""
    count = len(surface.owner)
    material = Material(*(np.empty((count, width), np.float32) for width in (3, 1, 1, 3)))
    palettes = [item.body.colours for item in scene.placed if item.body.colours is not None]
    for item, rows in zip(scene.placed, rows_by_owner(surface.owner, len(scene.placed)), strict=True):
        body = item.body
        if body.material == "metal":
            albedo = _random_metal(rng) if body.colours is None else body.colours[0] ** 2 * rng.uniform(0.6, 1.3)
            metal, roughness = rng.uniform(0.6, 1), rng.uniform(0.1, 0.7)
        elif body.colours is not None and rng.random() < _OWN_COLOURS:
            albedo = body.colours[surface.face[rows]] ** 2 * rng.uniform(0.8, 1.5)
            metal, roughness = 0.0, rng.uniform(0.25, 0.9)
        elif palettes and not body.name and rng.random() < _LOOKALIKES:
            albedo = rng.choice(palettes[rng.integers(len(palettes))]) ** 2 * rng.uniform(0.8, 1.5)
            metal, roughness = 0.0, rng.uniform(0.25, 0.9)
        elif body.name and not body.material and rng.random() < _CAMOUFLAGED:
            beneath = floor.reshape(-1, 3)[surface.samples[rows] // SUPERSAMPLE]
            tone = beneath.sum(axis=0) / max(len(beneath), 1)
            albedo = (
                (tone + rng.uniform(0, 0.6) * (tone.mean() - tone)) * rng.uniform(0.6, 1.25) / (0.4 + 0.9 * tone.max())
            )
            metal, roughness = rng.uniform(0.3, 0.9), rng.uniform(0.4, 0.9)
        elif not body.material and rng.random() < (_METAL if body.name else 0.15):
            albedo = _random_metal(rng)
            metal, roughness = rng.uniform(0.6, 1), rng.uniform(0.1, 0.7)
        elif len(seen) and body.name and rng.random() < _SEEN_COLOURS:
            albedo = (rng.choice(seen) / 255) ** 2 * rng.uniform(1, 1.8)
            metal, roughness = 0.0, rng.uniform(0.15, 0.9)
        else:
            albedo = np.square(colorsys.hsv_to_rgb(rng.random(), rng.beta(0.5, 0.6), rng.uniform(0.1, 1)))
            metal, roughness = 0.0, rng.uniform(0.15, 0.9)
        local = (surface.position[rows] - item.position) @ item.rotation / np.float32(body.diameter)
        stains = _noise(rng, local, frequency=rng.uniform(4, 25))
        wear = 1.0 if metal or not body.name else rng.random() ** 2  # moulded parts are mostly even
        printed = body.name is None and body.colours is None and rng.random() < 0.5
        if printed:
            albedo = np.where(stains[:, :1] > rng.uniform(0, 0.5), rng.random(3) ** 2, albedo)
        material.albedo[rows] = albedo * (1 + wear * rng.uniform(0, 0.35) * stains[:, :1])
        material.metal[rows], material.roughness[rows] = metal, roughness
        bumps = wear * rng.uniform(0, 0.12) * stains
        if metal and rng.random() < 0.5:
            axis = item.rotation[:, 2]
            slope = _grooves(rng, local[:, 2:]) * (1 - (surface.normal[rows] @ axis[:, None]) ** 2) ** 2
            slope *= np.hypot(local[:, :1], local[:, 1:2]) < 0.2  # only slender shanks are turned along their length
            bumps += slope * axis
            material.albedo[rows] *= 1 - 0.6 * np.maximum(slope, 0)
        material.normal[rows] = unit(surface.normal[rows] + bumps)
    return material


def _random_metal(rng: np.random.Generator) -> np.ndarray:
    return _METAL_TINTS[rng.choice(4, p=_METAL_ODDS)] * rng.uniform(0.3, 1.1) ** 1.5


def _noise(rng: np.random.Generator, points: np.ndarray, frequency: float) -> np.ndarray:
    """Three smooth random fields, of about unit range."""
    waves = np.sin(points @ rng.normal(0, frequency, (3, 6)).astype("f") + rng.uniform(0, 6, 6).astype("f"))
    return waves @ rng.normal(0, 0.3, (6, 3)).astype("f")


def _grooves(rng: np.random.Generator, along: np.ndarray) -> np.ndarray:
    """The slope of threads or turning marks over a stretch of the part. CAD models nearly always leave them out."""
    stretch = along * rng.choice([-1, 1]).item() > rng.uniform(-0.5, 0.2)
    return rng.uniform(0.3, 0.8) * np.sin(along * (2 * np.pi * rng.uniform(12, 45))) * stretch
