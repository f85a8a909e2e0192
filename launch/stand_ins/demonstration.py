"""`demo`: `run` on parts and photos that are made here, so that it needs no data."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import write_classes, write_sample
from ...data.folders import PathLike
from ...data.formats.cad import read_cad
from ...data.rendering.bodies import prepare_parts
from ...data.rendering.distractors import make_distractors
from ...data.rendering.renderer import Renderer
from ...detection_bridge.yolo.process import require_ultralytics
from ..pipeline.chain import run
from ..recipes import load_config
from .fixed_camera import write_pairs

NOTICE = (
    "These parts and photos are stand-ins: the photos are renders through a made-up camera. "
    "The scores show that the chain works, and say nothing about a real camera."
)
_PHOTOS = {"photos": range(16), "test": range(16, 32)}
log = logging.getLogger(__name__)


def demo(workdir: PathLike, config: ConfigDict | str = "demo") -> dict[str, Any]:
    """Writes the stand-ins to `workdir/stand-ins`, and leaves in `workdir` what `run` does.

    A paired recipe gets pairs from a fixed camera.
    """
    config, made = load_config(config), Path(workdir, "stand-ins")
    require_ultralytics()
    log.info(NOTICE)
    paired = config.method == "paired"
    key = folders.key_of("pairs", config.render.count) if paired else "stand-ins"
    with folders.work_folder(Path(workdir), "run"):
        if not folders.is_fresh(made, key):
            with folders.staged(made, "stand-ins", key) as partial:
                write_parts(partial / "cad")
                write_pairs(partial, config.render.count) if paired else _write_photos(partial)
    parts: dict[str, Any] = {"source": made / "renders"} if paired else {"cad": made / "cad"}
    return run(**parts, real=made / "photos", test=made / "test", workdir=workdir, config=config, notice=NOTICE)


def write_parts(folder: Path) -> None:
    """A flanged bushing, an angle bracket and a ring, in millimetres."""
    profile = [(4, 0), (10, 0), (10, 3), (6, 3), (6, 22), (4, 22), (4, 0)]
    legs = [trimesh.creation.box(bounds=[(0, 0, 0), corner]) for corner in ((26, 12, 3), (3, 12, 18))]
    parts = {
        "bushing": trimesh.creation.revolve(np.array(profile), sections=32),
        "bracket": trimesh.util.concatenate(legs),
        "ring": trimesh.creation.torus(9, 2.2, 32, 12),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, mesh in parts.items():
        mesh.export(folder / f"{name}.stl")


def _write_photos(root: Path) -> None:
    parts = prepare_parts(read_cad(root / "cad"))
    belt = np.full((300, 400, 3), (96, 128, 112), np.uint8)
    belt[::30] = 70
    renderer = Renderer(parts, make_distractors(count=3), [belt], (384, 256), True, (34, 42), (55, 70), seed=2**20)
    for name, indices in _PHOTOS.items():
        for index in indices:
            sample = renderer.render(index)
            photo = replace(sample, image=_through_a_camera(sample.image, index), mask=None)
            write_sample(root / name, f"{index:02d}", photo, list(parts) if name == "test" else None)
    write_classes(root / "test", list(parts))


def _through_a_camera(image: np.ndarray, seed: int) -> np.ndarray:
    """A warm, oversharpened and grainy look that the renderer never makes by itself."""
    light = image * np.array([1.12, 1.0, 0.82], np.float32)
    light += 0.8 * (light - cv2.GaussianBlur(light, (0, 0), 2))
    return (light + np.random.default_rng(seed).normal(0, 4, (*image.shape[:2], 1))).clip(0, 255).astype(np.uint8)
