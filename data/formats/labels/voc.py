"""Pascal VOC, with what CVAT, roLabelImg and LabelMe's XML add to it."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lxml import etree
from lxml.builder import E

from ...folders import key_of
from .annotations import Annotation, Bounds, Box, Labels, bounds, image_hints, image_size, number, rotated

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(path: Path, root: Any) -> Labels:
    parts = [part for part in root.iterfind("object") if part.findtext("deleted", "").strip() != "1"]
    boxes = [_box(path, part) for part in parts]
    size = image_size(*(root.findtext(f"size/{side}") for side in ("width", "height")))
    # The file's own name comes first: people rename both files and leave the name inside as it was.
    hints = (path, *image_hints(path, root.findtext("filename") or path.name))
    seal = root.findtext("source/seal")
    sealed = bool(seal) and seal == _seal((box.name, box.xyxy) for box in boxes)
    confirmed = root.get("verified") == "yes"
    return Labels([], [Annotation(path, hints, boxes, size, sealed=sealed, confirmed=confirmed)])


def _box(path: Path, part: Any) -> Box:
    try:
        if not (name := part.findtext("name", "").strip()):
            raise ValueError("its name is missing")
        return Box(name, _bounds(part), f"{path}:{part.sourceline}")
    except ValueError as error:
        raise ValueError(f"in the object on line {part.sourceline}, {error}") from None


def _bounds(part: Any) -> Bounds:
    if part.find("robndbox") is not None:
        x, y, width, height, angle = (number(part.findtext(f"robndbox/{k}")) for k in ("cx", "cy", "w", "h", "angle"))
        return rotated((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle))
    if boxes := part.xpath("bndbox|segm/box"):
        box = tuple(number(boxes[0].findtext(edge)) for edge in _EDGES)
    elif points := part.xpath("polygon/pt/x/text()|polygon/pt/y/text()"):
        box = bounds(points)
    else:
        raise ValueError("the bndbox is missing")
    degrees = part.xpath("attributes/attribute[name='rotation']/value/text()")
    degrees += re.findall(r"\brotation=([-\d.]+)", part.findtext("attributes", ""))
    return rotated(box, number(degrees[0]) if degrees else 0)


def write_prelabels(file_name: str, size: tuple[int, int], boxes: Sequence[tuple[str, Bounds]]) -> bytes:
    objects = [
        E.object(
            E.name(name),
            E.difficult("0"),
            E.bndbox(*(E(edge, f"{value:.2f}") for edge, value in zip(_EDGES, xyxy, strict=True))),
        )
        for name, xyxy in boxes
    ]
    shape = E.size(E.width(str(size[0])), E.height(str(size[1])), E.depth("3"))
    source = E.source(E.database("cad2real"), E.annotation("model-labelled"), E.seal(_seal(boxes)))
    root = E.annotation(E.filename(file_name), source, shape, *objects, verified="no")
    return etree.tostring(root, pretty_print=True)


def _seal(boxes: Iterable[tuple[str, Iterable[float]]]) -> str:
    """Stored in a pre-label file, so that any correction of its names or whole-pixel boxes shows."""
    return key_of([(name.strip(), list(map(round, xyxy))) for name, xyxy in boxes])
