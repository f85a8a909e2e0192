"""`inspect`: what cad2real reads in a dataset or a CAD path, and what is wrong with it."""

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...data.dataset import Dataset, read_dataset
from ...data.drawing import contact_sheet, draw_boxes
from ...data.errors import InputError
from ...data.folders import PathLike, check_outside, list_files
from ...data.formats.cad import CAD_SUFFIXES, read_cad
from ...data.formats.images import IMAGE_SUFFIXES, write_image
from ...data.sample import box_sides


def inspect(
    path: PathLike, *, images: PathLike | None = None, units: str = "", sheet: PathLike | None = None
) -> dict[str, Any]:
    """Describes the parts or the images in `path`. `sheet` names a new picture file for a contact sheet."""
    suffixes = [file.suffix.lower() for file in list_files(Path(path))]
    meshes, pictures = (sum(suffix in kind for suffix in suffixes) for kind in (CAD_SUFFIXES, IMAGE_SUFFIXES))
    if meshes and pictures <= 4 * meshes and not images:  # a mesh may have a few textures beside it
        catalogue = read_cad(path, units)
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
        return {"parts": parts, "problems": list(map(str, catalogue.problems))}
    dataset = read_dataset(path, images)
    if sheet:
        check_outside(Path(sheet), [path, images])
        _write_sheet(dataset, Path(sheet))
    frames = [
        {
            "path": str(frame.path),
            "size": list(frame.size),
            "mean_grey": round(frame.mean_grey, 2),
            "labelled": frame.labelled,
            "boxes": [{"name": n, "xyxy": b} for n, b in zip(frame.names, frame.boxes.round(2).tolist(), strict=True)],
        }
        for frame in dataset.frames
    ]
    return {"classes": list(dataset.classes), "images": frames, "problems": list(map(str, dataset.problems))}


def _write_sheet(dataset: Dataset, path: Path) -> None:
    if path.exists() or path.suffix.lower() not in (".png", ".jpg"):
        raise InputError(f"--sheet is {path}, but must name a .png or .jpg file that does not exist yet.")
    write_image(
        path, contact_sheet([draw_boxes(f.load(), dataset.classes, 400) for f in dataset.spread(20)], columns=4)
    )


def describe(found: Mapping[str, Any]) -> Iterator[str]:
    """The result of `inspect`, as lines for a person."""
    for part in found.get("parts", ()):
        unit = "mm" if part["states_unit"] else "mm (the file states no unit)"
        yield f"{part['name']}: {' × '.join(f'{x:.4g}' for x in part['extents_mm'])} {unit}, {part['path']}"
    if images := found.get("images"):
        sizes = sorted((image["size"] for image in images), key=np.prod)
        span = " to ".join(dict.fromkeys(f"{width}×{height}" for width, height in (sizes[0], sizes[-1])))
        yield f"{len(images)} images of {span}; {sum(image['labelled'] for image in images)} have labels."
        boxes = collections.defaultdict(list)
        for box in (box for image in images for box in image["boxes"]):
            boxes[box["name"]].append(box["xyxy"])
        for name in found["classes"]:
            lengths = np.percentile(box_sides(np.array(boxes[name])).max(axis=1), [5, 50, 95]) if boxes[name] else ()
            spread = "; long side {:.0f}, {:.0f}, {:.0f} px (5%, median, 95%)".format(*lengths) if boxes[name] else ""
            yield f"  {name}: {len(boxes[name])} boxes{spread}"
    yield f"Problems: {len(found['problems']) or 'none'}."
    yield from (f"  {problem}" for problem in found["problems"])
