"""Parsers for YOLO, Pascal VOC, COCO, CVAT and BOP label files. They know nothing of the images."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from lxml import etree

from ..errors import Problem
from ..folders import key_of, read_json
from ..names import name_key

MAX_LABEL_BYTES = 1 << 30
_NOTES_SHOWN = 20
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "data.yaml", "dataset.yaml", "data.yml")
_NOT_LABELS = ("readme", "license", "notes", "train", "val", "valid", "test", "trainval", "default", "labelmap")
_PARSE_ERRORS = (ValueError, KeyError, TypeError, IndexError, AttributeError, etree.LxmlError, yaml.YAMLError, OSError)


@dataclass(frozen=True)
class Box:
    name: str
    xyxy: tuple[float, ...]
    where: str  # the file and line that it came from
    visible: float = 1.0  # the share of the object, where the format tells it


@dataclass(frozen=True)
class Annotation:
    """The boxes that one label file gives for one image."""

    source: Path
    image_hints: tuple[Path, ...]  # paths that resemble the image's, best first
    boxes: list[Box]
    size: tuple[float, float] | None = None  # the image size that the boxes refer to: (1, 1) for YOLO
    uncorrected: bool = False  # a pre-label of ours, just as it was written


@dataclass
class Labels:
    classes: list[str] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def read_labels(files: list[Path], image_stems: set[str]) -> Labels:
    """Reads every label file among `files`. A flawed file or row becomes a problem, and the rest is still read."""
    labels = Labels()
    class_lists = [path for path in files if path.name.lower() in _CLASS_LISTS]
    names_in = functools.cache(_class_list)
    for path in files:
        suffix, stem = path.suffix.lower(), name_key(path.stem)
        try:
            if suffix in (".txt", ".xml", ".json") and path.stat().st_size > MAX_LABEL_BYTES:
                raise ValueError(f"it is over the limit of {MAX_LABEL_BYTES >> 20} MiB")
            if path in class_lists:
                labels.classes += names_in(path).values()
            elif suffix == ".txt" and (stem in image_stems or stem.split(".")[0] not in _NOT_LABELS):
                nearest = min(class_lists, key=lambda other: _distance(path, other), default=None)
                _read_yolo(path, names_in(nearest) if nearest else None, stem in image_stems, labels)
            elif suffix == ".xml":
                _read_xml(path, labels)
            elif path.name == "scene_gt.json":
                labels.annotations += _read_bop(path)
            elif suffix == ".json":
                _read_coco(path, labels)
        except _PARSE_ERRORS as error:
            cause = "not UTF-8 text" if isinstance(error, UnicodeError) else f"{type(error).__name__}: {error}"
            stray = suffix == ".txt" and stem not in image_stems and path not in class_lists
            labels.problems.append(Problem(str(path), f"cannot be read as labels ({cause}).", fatal=not stray))
    if class_lists or any(annotation.boxes for annotation in labels.annotations):
        return labels
    # No file here gave a box, so those that failed are a camera's logs and notes rather than broken labels.
    if labels.problems:
        return Labels(problems=[replace(problem, fatal=False) for problem in labels.problems[:_NOTES_SHOWN]])
    return labels


def _distance(label: Path, class_list: Path) -> tuple[int, int, int]:
    shared = len(set(label.parents) & set(class_list.parents))
    return -shared, len(class_list.parts), _CLASS_LISTS.index(class_list.name.lower())


def _class_list(path: Path) -> dict[int, str]:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() in (".txt", ".names"):
        return dict(enumerate(line.strip() for line in text.splitlines() if line.strip()))
    names = yaml.load(text, yaml.BaseLoader)["names"]  # only ever strings: `no` and `001` stay text, and nothing runs
    return {int(number): name for number, name in (names.items() if isinstance(names, dict) else enumerate(names))}


def _number(text: Any) -> float:
    value = float(str(text).replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(f"{text} is not a number")
    return value


def _bounds(points: list[float]) -> tuple[float, ...]:
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def _read_yolo(path: Path, names: dict[int, str] | None, has_image: bool, labels: Labels) -> None:
    boxes, problems = [], []
    for line, row in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        try:
            if row.strip() and not row.lstrip().startswith("#"):
                boxes.append(Box(*_yolo_row(row, names), where=f"{path}:{line}"))
        except ValueError as error:
            problems.append(Problem(f"{path}:{line}", f"{error}. Mend or remove the row.", fatal=True))
    if has_image or boxes:  # otherwise it is some other text file
        labels.annotations.append(Annotation(path, (path,), boxes, size=(1, 1)))
        labels.problems += problems


def _yolo_row(row: str, names: dict[int, str] | None) -> tuple[str, tuple[float, ...]]:
    number, *values = map(_number, row.split())
    if len(values) == 4:
        x, y, width, height = values
        xyxy: tuple[float, ...] = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0:
        xyxy = _bounds(values)
    else:
        raise ValueError(f"a row is `class x y width height` or a polygon, but this one has {len(values) + 1} values")
    if max(map(abs, values)) > 1.5:
        raise ValueError("YOLO coordinates are fractions of the image, but these look like pixels")
    if not number.is_integer() or number < 0 or (names is not None and number not in names):
        raise ValueError(f"class {number:g} is not in the list of class names")
    return (str(int(number)) if names is None else names[int(number)]), xyxy


def _read_xml(path: Path, labels: Labels) -> None:
    root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False))
    if root.tag == "annotation":
        labels.annotations.append(_read_voc(path, root))
    elif root.tag == "annotations":
        if root.find("track") is not None:
            raise ValueError("it holds video tracks; export it as `CVAT for images`")
        labels.classes += [name.text for name in root.iterfind("meta//labels/label/name")]
        labels.annotations += [_read_cvat(path, image) for image in root.iterfind("image")]


def _named_image(label_file: Path, name: str) -> Path:
    return label_file.parent / name.replace("\\", "/").lstrip("/")


def _read_voc(path: Path, root: Any) -> Annotation:
    boxes = [
        Box(
            part.findtext("name").strip(),
            tuple(_number(part.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")),
            f"{path}:{part.sourceline}",
        )
        for part in root.iterfind("object")
    ]
    width, height = (_number(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    # The file's own name comes first: people rename both files and leave the name inside as it was.
    hints = (path, _named_image(path, root.findtext("filename") or path.name))
    seal = root.get("verified") != "yes" and root.findtext("source/seal")
    uncorrected = bool(seal) and seal == seal_of((box.name, box.xyxy) for box in boxes)
    return Annotation(path, hints, boxes, (width, height) if width and height else None, uncorrected)


def seal_of(boxes: Iterable[tuple[str, Iterable[float]]]) -> str:
    """Stored in a pre-label file, so that any correction of its names or whole-pixel boxes shows."""
    return key_of([(name.strip(), list(map(round, xyxy))) for name, xyxy in boxes])


def _read_cvat(path: Path, image: Any) -> Annotation:
    boxes = [Box(s.get("label"), _cvat_bounds(s), f"{path}:{s.sourceline}") for s in image.xpath("box|polygon")]
    size = _number(image.get("width")), _number(image.get("height"))
    return Annotation(path, (_named_image(path, image.get("name")),), boxes, size)


def _cvat_bounds(shape: Any) -> tuple[float, ...]:
    if shape.tag == "polygon":
        return _bounds([float(value) for value in shape.get("points").replace(";", ",").split(",")])
    left, top, right, bottom = (_number(shape.get(edge)) for edge in ("xtl", "ytl", "xbr", "ybr"))
    angle = math.radians(_number(shape.get("rotation", 0)))
    cos, sin, width, height = abs(math.cos(angle)), abs(math.sin(angle)), right - left, bottom - top
    grow_x, grow_y = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
    return left - grow_x, top - grow_y, right + grow_x, bottom + grow_y


def _from_xywh(xywh: list[float]) -> tuple[float, ...]:
    left, top, width, height = map(_number, xywh)
    return left, top, left + width, top + height


def _read_coco(path: Path, labels: Labels) -> None:
    coco = read_json(path)
    if not isinstance(coco, dict) or not {"images", "categories"} <= coco.keys():
        return
    names = {category["id"]: str(category["name"]) for category in coco["categories"]}
    boxes: dict[Any, list[Box]] = {image["id"]: [] for image in coco["images"]}
    for entry in coco.get("annotations", []):
        where = f"{path}: annotation {entry.get('id')}"
        boxes[entry["image_id"]].append(Box(names[entry["category_id"]], _from_xywh(entry["bbox"]), where))
    # Roboflow lists the project itself as a category, the parent of the real ones.
    parents = {category.get("supercategory") for category in coco["categories"]}
    labels.classes += [name for name in names.values() if name not in parents]
    for image in coco["images"]:
        size = (image["width"], image["height"]) if image.get("width") and image.get("height") else None
        labels.annotations.append(Annotation(path, (_named_image(path, image["file_name"]),), boxes[image["id"]], size))


def _read_bop(path: Path) -> Iterator[Annotation]:
    """Visible boxes, named like BOP's meshes. As in BOP's own scoring, objects under 10% visible do not count."""
    infos = read_json(path.with_name("scene_gt_info.json"))
    for frame, objects in read_json(path).items():
        boxes = [
            Box(
                f"obj_{pose['obj_id']:06d}",
                _from_xywh(info["bbox_visib"]),
                f"{path}: frame {frame}",
                info["visib_fract"],
            )
            for pose, info in zip(objects, infos[frame], strict=True)
            if info["visib_fract"] >= 0.1
        ]
        yield Annotation(path, (path.parent / "rgb" / f"{int(frame):06d}.png",), boxes)
