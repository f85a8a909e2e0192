"""Finds the label files in a folder, and hands each to the reader of its format."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import yaml
from lxml import etree

from ...errors import Problem
from ...folders import read_json
from . import bop, coco, cvat, label_studio, labelme, voc, yolo
from .annotations import Labels

MAX_LABEL_BYTES = 1 << 30
_NOTES_SHOWN = 20
_PARSE_ERRORS = (ValueError, KeyError, TypeError, IndexError, AttributeError, etree.LxmlError, yaml.YAMLError, OSError)
_SIGNS = {  # of a file that is meant as labels, however broken
    ".txt": rb"(?m)^[^\w\n]*[^\s,;]+(?:[ \t,;]+-?[\d.]*\d(?:e-?\d+)?){4}",
    ".xml": rb"<annotation",
    ".csv": rb"(?i)\A[^\n]*(x_?min|bbox|region_shape)|rectanglelabels",
    ".json": rb'"(?:annotations|shapes|shape_attributes|classTitle)"\s*:|"images"\s*:\s*\[\s*\{\s*"(?:id|file_name)"',
}


def read_labels(
    files: list[Path], has_image: Callable[[str], bool], lists_above: Sequence[Path] = ()
) -> tuple[Labels, list[Path]]:
    """The labels among `files`, and the files that hold none. A flaw becomes a problem, and the rest is still read.

    `has_image` takes a file's stem. `lists_above` name the classes of YOLO files if `files` do not.
    """
    class_lists = _ClassLists([path for path in files if yolo.is_class_list(path)], lists_above)
    labels, doubtful, unread = Labels(), [], []
    for path in (path for path in files if path not in class_lists.own):
        found = _try(path, class_lists, has_image(path.stem)) if path.suffix.lower() in _SIGNS else None
        if found is None:
            unread.append(path)
        elif found.problems and not _has_boxes(found) and not _is_meant_as_labels(path):
            doubtful.append((path, found))
        else:
            labels.add(found)
    labels = Labels(class_lists.names + labels.classes, labels.annotations, class_lists.problems + labels.problems)
    # What is left may be a camera's logs and notes. Where other photos have labels, one named after a photo is not.
    among_labels, notes = bool(class_lists.own) or _has_boxes(labels), list[Problem]()
    for path, found in doubtful:
        if among_labels and has_image(path.stem):
            labels.add(found)
        elif len(notes) < _NOTES_SHOWN and has_image(path.stem):
            notes.append(replace(found.problems[0], fatal=False))
        else:
            unread.append(path)
    labels.problems += notes
    return labels, unread


class _ClassLists:
    """Reads each list once, so that a flaw in it is named once, and under its own name."""

    def __init__(self, own: list[Path], above: Sequence[Path]) -> None:
        self.own, self._paths = own, own or list(above)
        self.names: list[str] = []
        self.problems: list[Problem] = []
        self._lists: dict[Path, yolo.ClassList | None] = {}
        for path in own:
            self._read(path)

    def nearest(self, label: Path) -> yolo.ClassList | None:
        path = yolo.nearest(label, self._paths)
        return self._read(path) if path else None

    def _read(self, path: Path) -> yolo.ClassList | None:
        if path not in self._lists:
            try:
                self._lists[path] = found = yolo.read_class_list(path)
                self.names += found.names.values()
            except _PARSE_ERRORS as error:
                self._lists[path] = None
                self.problems.append(_unreadable(path, "class names", error))
        return self._lists[path]


def _try(path: Path, class_lists: _ClassLists, has_image: bool) -> Labels | None:
    try:
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise ValueError(f"it is over the limit of {MAX_LABEL_BYTES >> 20} MiB")
        if path.suffix.lower() == ".txt":
            is_labels = has_image or _has_signs(path)
            found = yolo.read(path, class_lists.nearest(path)) if is_labels else None
            return found if found and (has_image or _has_boxes(found)) else None
        reader = {".xml": _read_xml, ".json": _read_json}.get(path.suffix.lower())
        found = reader(path) if reader else None
        if found is None and _has_signs(path):
            raise ValueError("it is not YOLO, Pascal VOC, COCO, CVAT, labelme, Label Studio or BOP")
        return found
    except _PARSE_ERRORS as error:
        return Labels(problems=[_unreadable(path, "labels", error)])


def _read_xml(path: Path) -> Labels | None:
    root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False))
    reader = {"annotation": voc.read, "annotations": cvat.read}.get(root.tag)
    return reader(path, root) if reader else None


def _read_json(path: Path) -> Labels | None:
    if bop.is_pose_file(path):
        return bop.read(path)
    content = read_json(path)
    return next((kind.read(path, content) for kind in (coco, labelme, label_studio) if kind.matches(content)), None)


def _has_boxes(labels: Labels) -> bool:
    return any(annotation.boxes for annotation in labels.annotations)


def _has_signs(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\0", b"")  # so that UTF-16 shows them too
    return bool(re.search(_SIGNS[path.suffix.lower()], start))


def _is_meant_as_labels(path: Path) -> bool:
    by_name = re.search(r"(?i)annotation|instances|coco|scene_gt", path.stem) and path.suffix.lower() != ".txt"
    by_folder = path.parent.name.lower() in ("labels", "annotations")
    try:
        return bool(by_name or by_folder or _has_signs(path))
    except OSError:  # nobody can tell what it holds
        return True


def _unreadable(path: Path, what: str, error: Exception) -> Problem:
    if isinstance(error, UnicodeError):
        cause = "it is not UTF-8 text"
    elif isinstance(error, KeyError):
        cause = f"{error} is missing"
    elif isinstance(error, json.JSONDecodeError):
        cause = f"line {error.lineno} is not JSON: {error.msg}"
    else:
        cause = " ".join(str(error).split())
    return Problem(str(path), f"cannot be read as {what} ({cause}). Mend it, or move it away.", fatal=True)
