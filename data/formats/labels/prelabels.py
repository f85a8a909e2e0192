"""Writes a detector's boxes in the forms that labelling tools import."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...folders import write_json
from ...instances import box_areas
from . import label_studio, voc
from .watermark import marked

LAYOUT = 2  # of what `write_prelabels` writes, for the key of its folder


@dataclass(frozen=True)
class Prelabels:
    """Those of one photo."""

    name: str  # its frame's
    file: str  # its path from the folder of photos
    size: tuple[int, int]
    names: Sequence[str]
    boxes: np.ndarray


def write_prelabels(folder: Path, photos: Sequence[Prelabels], classes: Sequence[str]) -> None:
    """A Pascal VOC file for each photo, the same in `cvat.zip`, and Label Studio's tasks and interface."""
    tasks = []
    with zipfile.ZipFile(folder / "cvat.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for photo in photos:
            boxes = photo.boxes.round().clip(0, photo.size * 2)
            kept = np.flatnonzero(box_areas(boxes) > 0)
            names, boxes = [str(photo.names[index]) for index in kept.tolist()], boxes[kept]
            with_mark = list(zip(names, map(tuple, marked(names, boxes).tolist()), strict=True))
            file = folder / f"{photo.name}.xml"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(voc.write_prelabels(Path(photo.file).name, photo.size, with_mark))
            archive.write(file, f"Annotations/{photo.name}.xml")
            # With no mark: Label Studio exports only what a person has submitted, changed or not.
            plain = list(zip(names, map(tuple, boxes.tolist()), strict=True))
            tasks.append(label_studio.task(photo.file, photo.size, plain))
        archive.writestr("ImageSets/Main/default.txt", "".join(f"{photo.name}\n" for photo in photos))
    write_json(folder / "label_studio.json", tasks)
    (folder / "label_studio_interface.txt").write_bytes(label_studio.interface(classes))
