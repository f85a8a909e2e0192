"""`inspect`: what cad2real reads in a dataset or a CAD path, and what is wrong with it."""

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...data.dataset import read_dataset
from ...data.drawing import contact_sheet, draw_boxes
from ...data.errors import InputError
from ...data.folders import PathLike, check_outside, list_files
from ...data.formats.cad import CAD_SUFFIXES, Part, read_cad
from ...data.formats.images import IMAGE_SUFFIXES, write_image
from ...data.instances import box_sides
from ...data.rendering.bodies import body_of
from ...data.rendering.camera import random_camera
from ...data.rendering.layout import Placed
from ...data.rendering.renderer import plain_sample
from ...data.rendering.tracing import Scene

_PHOTOS_SHOWN, _PART_PX = 20, 240


def inspect(
    path: PathLike, *, images: PathLike | None = None, units: str = "", sheet: PathLike | None = None
) -> dict[str, Any]:
    """Describes the parts or the images in `path`. `sheet` names a new picture file for a contact sheet."""
    if sheet:
        _check_sheet(Path(sheet), [path, images])
    suffixes = [file.suffix.lower() for file in list_files(Path(path))]
    meshes, pictures = (sum(suffix in kind for suffix in suffixes) for kind in (CAD_SUFFIXES, IMAGE_SUFFIXES))
    if meshes and pictures <= 4 * meshes and not images:  # a mesh may have a few textures beside it
        catalogue = read_cad(path, units)
        if sheet:
            write_image(Path(sheet), contact_sheet(list(map(_picture_of, catalogue.parts)), columns=6))
        parts = [
            {
                "name": p.name,
                "path": str(p.path),
                "extents_mm": p.extents.round(3).tolist(),
                "states_unit": p.states_unit,
                "triangles": len(p.faces),
            }
            for p in catalogue.parts
        ]
        fixtures = list(dict.fromkeys(part.name for part in catalogue.fixtures))
        return {"parts": parts, "fixtures": fixtures, "problems": list(map(str, catalogue.problems))}
    dataset = read_dataset(path, images)
    if sheet:
        pictures_shown = [draw_boxes(frame.load(), dataset.classes, 400) for frame in dataset.spread(_PHOTOS_SHOWN)]
        write_image(Path(sheet), contact_sheet(pictures_shown, columns=4))
    frames = [
        {
            "path": str(frame.path),
            "size": list(frame.size),
            "mean_grey": round(frame.mean_grey, 2),
            "labelled": frame.labelled and not frame.uncorrected,
            "uncorrected": frame.uncorrected,
            "boxes": [{"name": n, "xyxy": b} for n, b in zip(frame.names, frame.boxes.round(2).tolist(), strict=True)],
            "ignored": frame.ignored.round(2).tolist(),
        }
        for frame in dataset.frames
    ]
    return {"classes": list(dataset.classes), "images": frames, "problems": list(map(str, dataset.problems))}


def _check_sheet(path: Path, inputs: list[PathLike | None]) -> None:
    check_outside(path, inputs)
    if path.exists() or path.suffix.lower() not in (".png", ".jpg"):
        raise InputError(f"--sheet is {path}, but must name a .png or .jpg file that does not exist yet.")


def _picture_of(part: Part) -> np.ndarray:
    """The part as it is rendered, standing as it was drawn, and seen from above one corner."""
    body = body_of(part)
    body = body.scaled(1 / body.diameter)
    turn = Rotation.from_euler("z", 30, degrees=True) * Rotation.align_vectors([0, 0, 1], part.up)[0]
    rotation = (turn.as_matrix() @ body.axes).astype("f")
    corners = body.vertices @ rotation.T
    placed = Placed(body, rotation, -(corners.min(axis=0) + corners.max(axis=0)) / 2)
    camera = random_camera(np.random.default_rng(0), (_PART_PX, _PART_PX), 0.75 * _PART_PX, (35, 35))
    return draw_boxes(plain_sample(Scene([placed], camera)), [part.name])


def describe(found: Mapping[str, Any]) -> Iterator[str]:
    """The result of `inspect`, as lines for a person."""
    for part in found.get("parts", ()):
        unit = "mm" if part["states_unit"] else "mm (the file states no unit)"
        yield f"{part['name']}: {' × '.join(f'{x:.4g}' for x in part['extents_mm'])} {unit}, {part['path']}"
    if fixtures := found.get("fixtures"):
        yield f"Rendered, but not detected: {', '.join(fixtures)}"
    if images := found.get("images"):
        sizes = sorted((image["size"] for image in images), key=np.prod)
        span = " to ".join(dict.fromkeys(f"{width}×{height}" for width, height in (sizes[0], sizes[-1])))
        yield f"{len(images)} images of {span}; {sum(image['labelled'] for image in images)} have labels."
        if uncorrected := sum(image["uncorrected"] for image in images):
            yield f"  {uncorrected} have pre-labels that nobody has corrected or verified, and count as unlabelled"
        if ignored := sum(len(image["ignored"]) for image in images):
            yield f"  {ignored} ignore regions"
        boxes = collections.defaultdict(list)
        for box in (box for image in images for box in image["boxes"]):
            boxes[box["name"]].append(box["xyxy"])
        for name in found["classes"]:
            lengths = np.percentile(box_sides(np.array(boxes[name])).max(axis=1), [5, 50, 95]) if boxes[name] else ()
            spread = "; long side {:.0f}, {:.0f}, {:.0f} px (5%, median, 95%)".format(*lengths) if boxes[name] else ""
            yield f"  {name}: {len(boxes[name])} boxes{spread}"
    yield f"Problems: {len(found['problems']) or 'none'}."
    yield from (f"  {problem}" for problem in found["problems"])
