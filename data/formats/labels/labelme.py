"""labelme's JSON, one file for each image."""

import math
from pathlib import Path
from typing import Any

from .annotations import Annotation, Bounds, Box, Labels, bounds, ellipse, image_hints, image_size, no_outline

_NO_AREA = ("point", "points", "line", "linestrip")


def matches(content: Any) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def read(path: Path, content: dict[str, Any]) -> Labels:
    parts: dict[tuple[Any, ...], Box] = {}
    left_out = []
    for index, shape in enumerate(content["shapes"], start=1):
        name, kind, where = str(shape["label"]), shape.get("shape_type") or "polygon", f"{path}: shape {index}"
        if kind in _NO_AREA:
            left_out.append(no_outline(where, kind, name))
            continue
        # The pieces of a part that something lies across share a group.
        key = (index,) if shape.get("group_id") is None else (name, shape["group_id"])
        earlier = parts[key].xyxy if key in parts else ()
        parts[key] = Box(name, bounds([*earlier, *_bounds(kind, shape["points"])]), where)
    hints = (path, *image_hints(path, content["imagePath"] or path.name))
    size = image_size(content.get("imageWidth"), content.get("imageHeight"))
    return Labels([], [Annotation(path, hints, list(parts.values()), size, [], left_out)])


def _bounds(kind: str, points: list[list[float]]) -> Bounds:
    if kind != "circle":
        return bounds(points)
    (x, y), rim = points
    radius = math.dist((x, y), rim)
    return ellipse(x, y, radius, radius)
