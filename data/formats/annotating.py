"""Decides which image each annotation belongs to, and puts its boxes on that frame."""

import collections
import re
import urllib.parse
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import Problem
from ..frames import Frame
from ..instances import box_areas
from ..names import name_key
from .labels.annotations import Annotation
from .labels.watermark import is_marked

_MIN_UNTOUCHED = 5
_ROUNDING_PX = 2
_UPLOAD_PREFIX = re.compile(r"^(?:[0-9a-f]{8}(?:-|__))+")


class ImagesByStem:
    """Finds images by a label's stem, also as Label Studio changes it: percent-encoded, or prefixed on upload."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._exact, self._uploaded = collections.defaultdict(list), collections.defaultdict(list)
        for image in images:
            self._exact[name_key(image.stem)].append(image)
            self._uploaded[_as_uploaded(image.stem)].append(image)

    def find(self, stem: str) -> list[Path]:
        decoded = urllib.parse.unquote(stem)
        bare = _UPLOAD_PREFIX.sub("", decoded)
        found = next((self._exact[k] for k in map(name_key, (stem, decoded, bare)) if k in self._exact), [])
        return found or (self._uploaded.get(_as_uploaded(bare), []) if bare != decoded else [])


def _as_uploaded(stem: str) -> str:
    return re.sub(r"[^-\w.]", "", name_key(stem).replace(" ", "_"))


def annotate(
    frames: list[Frame], images: ImagesByStem, annotations: list[Annotation], classes: Sequence[str]
) -> tuple[list[Frame], list[Problem]]:
    """`images` also has those that could not be read, whose labels must not land on others."""
    problems = [problem for annotation in annotations for problem in annotation.left_out]
    # A photo with nothing but points or lines on it does show parts, and where they end is unknown.
    annotations = [a for a in annotations if a.boxes or a.ignored or not a.left_out]
    claims = _claims(_without_untouched(annotations, problems), images, problems)
    matched, untouched = _one_each(claims, {frame.path: frame for frame in frames}, classes, problems)
    frames = [_labelled(f, matched[f.path], classes, problems) if f.path in matched else f for f in frames]
    untouched += [matched[frame.path] for frame in frames if frame.uncorrected]
    return _with_empty_prelabels(frames, matched, untouched), problems


def _is_blank(annotation: Annotation) -> bool:
    return not (annotation.boxes or annotation.ignored or annotation.confirmed)


def _with_empty_prelabels(
    frames: list[Frame], matched: dict[Path, Annotation], untouched: list[Annotation]
) -> list[Frame]:
    """An export that still holds untouched pre-labels is unfinished, so its images with no box are untouched too."""
    exports = {annotation.source.parent for annotation in untouched if not annotation.sealed}
    blank = {image for image, a in matched.items() if _is_blank(a) and a.source.parent in exports}
    return [replace(frame, uncorrected=True) if frame.path in blank else frame for frame in frames]


def _without_untouched(annotations: list[Annotation], problems: list[Problem]) -> list[Annotation]:
    """An export lists every image of its task. If most have no box, nobody has got to them yet."""
    empty = collections.Counter(annotation.source for annotation in annotations if _is_blank(annotation))
    full = collections.Counter(annotation.source for annotation in annotations if annotation.boxes)
    unfinished = [source for source, count in empty.items() if count >= max(_MIN_UNTOUCHED, 2 * full[source])]
    for source in unfinished:
        problems.append(Problem(str(source), f"has no boxes for {empty[source]} images, which count as unlabelled."))
    return [a for a in annotations if not (_is_blank(a) and a.source in unfinished)]


def _claims(
    annotations: list[Annotation], images: ImagesByStem, problems: list[Problem]
) -> list[tuple[Path, Annotation]]:
    """Pairs each annotation with the image of its stem whose path is most like its own."""
    claims, closest = [], collections.Counter[Path]()
    for annotation in annotations:
        hint = next((hint for hint in annotation.image_hints if images.find(hint.stem)), None)
        if hint is None:
            problems.append(_orphan(annotation))
            continue
        best, *others = sorted(images.find(hint.stem), key=lambda image: _likeness(hint, image), reverse=True)
        if others and _likeness(hint, others[0]) == _likeness(hint, best):
            choice = f"could label {best} or {others[0]}. Rename one of them."
            problems.append(Problem(str(annotation.source), choice, fatal=True))
            continue
        claims.append((best, annotation, hint.parent, _likeness(hint, best)[0]))
        closest[hint.parent] = max(closest[hint.parent], claims[-1][3])
    # A label that had to look further afield than its neighbours has lost its image, and found a namesake.
    problems += [_orphan(annotation) for _, annotation, folder, shared in claims if shared < closest[folder]]
    return [(image, annotation) for image, annotation, folder, shared in claims if shared == closest[folder]]


def _orphan(annotation: Annotation) -> Problem:
    return Problem(str(annotation.source), f"labels {annotation.image_hints[-1].stem!r}, but there is no such image.")


def _likeness(hint: Path, image: Path) -> tuple[int, int, bool]:
    """First by the folder names that the paths share, then by those that they do not, then by the suffix."""
    ours, theirs = collections.Counter(hint.parent.parts), collections.Counter(image.parent.parts)
    return (ours & theirs).total(), -(theirs - ours).total(), hint.name == image.name


def _one_each(
    claims: list[tuple[Path, Annotation]], frames: dict[Path, Frame], classes: Sequence[str], problems: list[Problem]
) -> tuple[dict[Path, Annotation], list[Annotation]]:
    """Of several exports of one image, the one in which a person has worked on it stands. Two such must agree.

    It also returns the untouched pre-labels among such rivals.
    """
    rivals, untouched = collections.defaultdict(list), list[Annotation]()
    for image, annotation in sorted(claims, key=lambda c: _likeness(c[1].image_hints[0], c[0]), reverse=True):
        rivals[image].append(annotation)
    matched = {image: annotations[0] for image, annotations in rivals.items()}
    for image in (image for image, annotations in rivals.items() if len(annotations) > 1 and image in frames):
        read = [(a, _labelled(frames[image], a, classes, [])) for a in rivals[image] if not _is_blank(a)]
        untouched += [annotation for annotation, frame in read if frame.uncorrected]
        if worked := [(annotation, frame) for annotation, frame in read if not frame.uncorrected]:
            (matched[image], first), *others = worked
            for annotation, frame in others:
                twice = f"labels {image}, as {matched[image].source} does. Keep one of them."
                problems.append(Problem(str(annotation.source), twice, fatal=not _agree(first, frame)))
    return matched, untouched


def _agree(one: Frame, other: Frame) -> bool:
    """Up to the order of the boxes, and the rounding of label formats."""
    near = abs(one.boxes[:, None] - other.boxes).max(axis=-1) <= _ROUNDING_PX
    same = near & (np.array(one.names, str)[:, None] == np.array(other.names, str))
    return len(one.names) == len(other.names) and bool(same.any(axis=0).all() and same.any(axis=1).all())


def _labelled(frame: Frame, annotation: Annotation, classes: Sequence[str], problems: list[Problem]) -> Frame:
    scale = np.divide(frame.size, annotation.size or frame.size)
    if annotation.size != (1, 1) and abs(scale[0] / scale[1] - 1) > 0.02:
        shapes = f"was drawn on an image of {annotation.size}, but {frame.path} is {frame.size} when upright."
        problems.append(Problem(str(annotation.source), f"{shapes} Label the upright image.", fatal=True))
    boxes, ignored = (
        (np.reshape(rows, (-1, 4)) * np.tile(scale, 2)).clip(0, frame.size * 2)
        for rows in ([box.xyxy for box in annotation.boxes], annotation.ignored)
    )
    nameless = [box for box in annotation.boxes if not name_key(box.name)]
    problems += [Problem(box.where, "its class has no name. Give it one.", fatal=True) for box in nameless]
    spelling = {name_key(name): name for name in classes}
    kept, names = box_areas(boxes) > 0, []
    for box, keep in zip(annotation.boxes, kept, strict=True):
        if keep:
            names.append(spelling[name_key(box.name)])
        else:
            problems.append(Problem(box.where, "this box covers nothing of the image, so it is ignored."))
    images = next((folder for folder in frame.path.parents if folder.name == "images"), None)
    mask = images and images.with_name("masks") / frame.path.relative_to(images).with_suffix(".png")
    mask = mask if mask and kept.all() and mask.is_file() else None
    hidden = frozenset(np.flatnonzero(np.array([box.visible for box in annotation.boxes])[kept] <= 0.5).tolist())
    uncorrected = not annotation.confirmed and (annotation.sealed or is_marked(names, boxes[kept]))
    frame = replace(frame, labelled=True, uncorrected=uncorrected, ignored=ignored[box_areas(ignored) > 0])
    return replace(frame, boxes=boxes[kept], names=tuple(names), mask_path=mask, mostly_hidden=hidden)
