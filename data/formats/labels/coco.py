"""COCO's JSON."""

from pathlib import Path
from typing import Any

from ...errors import Problem
from .annotations import (
    Annotation,
    Bounds,
    Box,
    Labels,
    bounds,
    from_xywh,
    image_hints,
    image_size,
    no_outline,
    number,
    rotated,
)


def matches(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "categories"} <= content.keys()


def read(path: Path, coco: dict[str, Any]) -> Labels:
    names = {
        str(category["id"]): "" if category["name"] is None else str(category["name"])
        for category in coco["categories"]
    }
    images = {str(image["id"]): _empty(path, image) for image in coco["images"]}
    if len(images) < len(coco["images"]):
        raise ValueError("two of its images have one id")
    entries, problems, crowds = coco.get("annotations", []), [], []
    for entry in entries:
        where = f"{path}: annotation {entry.get('id')}"
        try:
            image, name = _look_up(images, entry, "image_id"), _look_up(names, entry, "category_id")
            if not (xyxy := _bounds(entry)):
                image.left_out.append(no_outline(where, "annotation", name))
            elif int(entry.get("iscrowd") or 0):
                crowds.append((image, Box(name, xyxy, where), entry))
            else:
                image.boxes.append(Box(name, xyxy, where))
        except (ValueError, TypeError) as error:
            problems.append(Problem(where, f"{error}. Mend or remove it.", fatal=True))
    singly = {box.name for image in images.values() for box in image.boxes}
    for image, box, entry in crowds:
        if _is_one_part(entry, box, image.boxes, singly):
            image.boxes.append(box)
        else:
            image.ignored.append(box.xyxy)
    # Roboflow lists the project itself as a category, the parent of the real ones.
    parents = {category.get("supercategory") for category in coco["categories"]}
    return Labels([name for name in names.values() if name not in parents], list(images.values()), problems)


def _empty(path: Path, image: dict[str, Any]) -> Annotation:
    size = image_size(image.get("width"), image.get("height"))
    return Annotation(path, image_hints(path, image["file_name"]), [], size)


def _look_up[T](table: dict[str, T], entry: dict[str, Any], key: str) -> T:
    if str(entry.get(key)) not in table:
        raise ValueError(f"its {key} is {entry.get(key)}, which the file does not list")
    return table[str(entry[key])]


def _bounds(entry: dict[str, Any]) -> Bounds | None:
    box, outline = entry.get("bbox"), entry.get("segmentation")
    if outline and isinstance(outline, list) and not (box and any(box)):
        return bounds(value for polygon in outline for value in polygon)
    if not box and not outline:
        return None
    if len(box or ()) != 4:
        raise ValueError(f"its bbox is {box}, but must be [x, y, width, height]")
    # CVAT gives a turned box as it was before the turn. The box round a mask or a polygon is final.
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else entry
    return rotated(from_xywh(entry["bbox"]), 0 if outline else number(attributes.get("rotation") or 0))


def _is_one_part(entry: dict[str, Any], box: Box, others: list[Box], singly: set[str]) -> bool:
    """Some tools mark every run-length mask as a crowd. CVAT is one, and is known by its `attributes`.

    A true crowd is what is left of a class once some are labelled `singly`, or else it surrounds other parts.
    """
    if not isinstance(entry.get("segmentation"), dict):
        return False
    left, top, right, bottom = box.xyxy
    inside = (
        o for o in others if left <= o.xyxy[0] and top <= o.xyxy[1] and o.xyxy[2] <= right and o.xyxy[3] <= bottom
    )
    return "attributes" in entry or not (box.name in singly or any(inside))
