"""The colour of each face of a mesh, as RGB from 0 to 255."""

import collections
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from lxml import etree

_GREY = np.full(3, 128, np.uint8)


def face_colours(body: trimesh.Trimesh) -> np.ndarray:
    visual, shape = body.visual, (len(body.faces), 3)
    if isinstance(visual, trimesh.visual.TextureVisuals):
        if isinstance(visual.material, trimesh.visual.material.MultiMaterial):  # a STEP body with painted faces
            palette = [_GREY if material is None else material.main_color[:3] for material in visual.material.materials]
            return np.array(palette)[visual.face_materials]
        texture = getattr(visual.material, "image", None) or getattr(visual.material, "baseColorTexture", None)
        if texture and visual.uv is not None:
            colours = trimesh.visual.uv_to_color(visual.uv[body.faces].mean(axis=1), texture)
            assert colours is not None  # it is only without a texture or its coordinates
            return colours[:, :3]
        return np.broadcast_to(visual.material.main_color[:3], shape)
    assert isinstance(visual, trimesh.visual.ColorVisuals)
    return visual.face_colors[:, :3] if visual.defined else np.broadcast_to(_GREY, shape)


def paint_3mf(scene: trimesh.Scene, path: Path) -> None:
    """Gives the scene's meshes the file's base materials and colour groups, which trimesh passes over."""
    by_count = collections.defaultdict(list)  # trimesh keeps the order of the objects, and not their ids
    with zipfile.ZipFile(path) as archive:
        models = [archive.read(name) for name in archive.namelist() if name.lower().endswith(".model")]
    if not any(b"color=" in model for model in models):
        return
    for model in models:
        for colours in _3mf_objects(etree.fromstring(model, etree.XMLParser(resolve_entities=False))):
            by_count[len(colours)].append(colours)
    for body in scene.geometry.values():
        if by_count[len(body.faces)]:
            body.visual.face_colors = by_count[len(body.faces)].pop(0)


def _3mf_objects(model: Any) -> Iterator[np.ndarray]:
    palette = {
        (group.get("id"), str(index)): list(bytes.fromhex((entry.get("displaycolor") or entry.get("color"))[1:7]))
        for group in model.iter("{*}basematerials", "{*}colorgroup")
        for index, entry in enumerate(group.iterchildren("{*}base", "{*}color"))
    }
    for part in model.iter("{*}object"):
        group, index = part.get("pid"), part.get("pindex", "0")
        keys = [(face.get("pid", group), face.get("p1", index)) for face in part.iter("{*}triangle")]
        yield np.array([palette.get(key, _GREY) for key in keys], np.uint8)
