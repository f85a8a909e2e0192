"""YOLO's text files, and the lists that name their classes."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from ...errors import Problem
from .annotations import Annotation, Bounds, Box, Labels, bounds, number

_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "data.yaml", "dataset.yaml", "data.yml")


@dataclass(frozen=True)
class ClassList:
    names: dict[int, str]
    has_keypoints: bool = False


def is_class_list(path: Path) -> bool:
    if path.name.lower() in _CLASS_LISTS or path.suffix.lower() == ".names":
        return True
    is_yaml = path.suffix.lower() in (".yaml", ".yml") and path.is_file()
    return is_yaml and bool(re.search(rb"(?m)^(\xef\xbb\xbf)?names\s*:", path.read_bytes()))


def class_lists_above(folder: Path) -> list[Path]:
    """A split such as `test` or `images/test` has its class names one or two folders up."""
    for parent in folder.absolute().parents[:2]:
        if found := [parent / name for name in _CLASS_LISTS if (parent / name).is_file()]:
            return found
    return []


def nearest(label: Path, class_lists: list[Path]) -> Path | None:
    def distance(class_list: Path) -> tuple[int, int, int]:
        name, shared = class_list.name.lower(), len(set(label.parents) & set(class_list.parents))
        return -shared, len(class_list.parts), (*_CLASS_LISTS, name).index(name)

    return min(class_lists, key=distance, default=None)


def read_class_list(path: Path) -> ClassList:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() in (".txt", ".names"):
        lines = [line.strip() for line in text.rstrip().splitlines()]
        if "" in lines:
            raise ValueError(f"line {lines.index('') + 1} is blank, so the numbers of the later names are ambiguous")
        return ClassList(dict(enumerate(lines)))
    fields = yaml.load(text, yaml.BaseLoader)  # only ever strings: `no` and `001` stay text, and nothing runs
    names = fields.get("names") if isinstance(fields, dict) else None
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(isinstance(name, str) for name in numbered.values()):
        raise ValueError("it has no list of `names`")
    return ClassList({int(index): name for index, name in numbered.items()}, "kpt_shape" in fields)


def read(path: Path, classes: ClassList | None) -> Labels:
    boxes, problems = [], []
    for line, row in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        try:
            if row.strip() and not row.lstrip().startswith("#"):
                index, *values = map(number, row.split())
                xyxy = _bounds(values, bool(classes and classes.has_keypoints))
                boxes.append(Box(_name(index, classes), xyxy, f"{path}:{line}"))
        except ValueError as error:
            problems.append(Problem(f"{path}:{line}", f"{error}. Mend or remove the row.", fatal=True))
    return Labels([], [Annotation(path, (path,), boxes, size=(1, 1))], problems)


def _name(index: float, classes: ClassList | None) -> str:
    if not index.is_integer() or index < 0 or (classes and index not in classes.names):
        raise ValueError(f"class {index:g} is not in the list of class names")
    return classes.names[int(index)] if classes else str(int(index))


def _bounds(values: list[float], has_keypoints: bool) -> Bounds:
    if has_keypoints or _ends_in_keypoints(values):
        values = values[:4]
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError(f"a row is `class x y width height` or a polygon, but this one has {len(values) + 1} values")
    if max(map(abs, values)) > 1.5:
        raise ValueError("YOLO coordinates are fractions of the image, but these look like pixels")
    if len(values) > 4:
        return bounds(values)
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _ends_in_keypoints(values: list[float]) -> bool:
    """Each is x, y and a visibility of 0, 1 or 2. A polygon along the image's edge has zeros and ones too."""
    flags = set(values[6::3])
    if len(values) < 7 or len(values) % 3 != 1 or not flags <= {0, 1, 2}:
        return False
    return len(values) % 2 == 1 or 2 in flags or len(values) > 10 or not any(values[4:])
