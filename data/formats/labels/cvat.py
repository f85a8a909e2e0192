"""CVAT for images."""

from pathlib import Path
from typing import Any

from ...names import name_key
from .annotations import (
    Annotation,
    Bounds,
    Box,
    Labels,
    bounds,
    ellipse,
    from_xywh,
    image_hints,
    image_size,
    no_outline,
    number,
    rotated,
)

_CONFIRMED = "verified"  # the tag of an image that a person has found right as it is


def read(path: Path, root: Any) -> Labels:
    if root.find("track") is not None:
        raise ValueError("it holds video tracks; export it as `CVAT for images`")
    names = root.xpath("meta//labels/label[not(type='tag') and not(parent)]/name/text()")
    classes = [str(name) for name in names if name_key(name) != _CONFIRMED]
    return Labels(classes, [_annotation(path, image) for image in root.iterfind("image")])


def _annotation(path: Path, image: Any) -> Annotation:
    boxes, left_out, confirmed = [], [], False
    for shape in image.xpath("*[@label]"):
        name, where = shape.get("label"), f"{path}:{shape.sourceline}"
        if shape.tag == "tag" and name_key(name) == _CONFIRMED:
            confirmed = True
        elif xyxy := _bounds(shape):
            boxes.append(Box(name, xyxy, where))
        else:
            left_out.append(no_outline(where, shape.tag, name))
    size = image_size(image.get("width"), image.get("height"))
    return Annotation(path, image_hints(path, image.attrib["name"]), boxes, size, [], left_out, confirmed=confirmed)


def _bounds(shape: Any) -> Bounds | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.attrib[name]) for name in names]

    degrees = number(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            return rotated(tuple(numbers("xtl", "ytl", "xbr", "ybr")), degrees)
        case "polygon":
            return bounds(shape.attrib["points"].replace(";", ",").split(","))
        case "ellipse":
            x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
            return ellipse(x, y, radius_x, radius_y, degrees)
        case "mask":
            return from_xywh(numbers("left", "top", "width", "height"))
        case "cuboid":
            corners = [f"{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br")]
            return bounds(numbers(f"x{corner}", f"y{corner}") for corner in corners)
    return None
