"""Decides which image each annotation belongs to, and puts its boxes on that frame."""

import collections
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import Problem
from ..frames import Frame
from ..names import name_key
from ..sample import box_areas
from .labels import Annotation

_MIN_UNTOUCHED = 5


def annotate(
    frames: list[Frame], skipped: list[Path], annotations: list[Annotation], classes: Sequence[str]
) -> tuple[list[Frame], list[Problem]]:
    """`skipped` are images that could not be read, whose labels must not land on others."""
    problems: list[Problem] = []
    stills = [frame.path for frame in frames if frame.video_frame is None]
    matched = _one_each(_claims(_without_untouched(annotations, problems), stills + skipped, problems), problems)
    return [_labelled(f, matched[f.path], classes, problems) if f.path in matched else f for f in frames], problems


def _without_untouched(annotations: list[Annotation], problems: list[Problem]) -> list[Annotation]:
    """An export lists every image of its task. If most have no box, nobody has got to them yet."""
    empty = collections.Counter(annotation.source for annotation in annotations if not annotation.boxes)
    full = collections.Counter(annotation.source for annotation in annotations if annotation.boxes)
    unfinished = [source for source, count in empty.items() if count >= max(_MIN_UNTOUCHED, 2 * full[source])]
    for source in unfinished:
        problems.append(Problem(str(source), f"has no boxes for {empty[source]} images, which count as unlabelled."))
    return [annotation for annotation in annotations if annotation.boxes or annotation.source not in unfinished]


def _claims(
    annotations: list[Annotation], images: list[Path], problems: list[Problem]
) -> list[tuple[Path, Annotation]]:
    """Pairs each annotation with the image of its stem whose path is most like its own."""
    by_stem = collections.defaultdict(list)
    for image in images:
        by_stem[name_key(image.stem)].append(image)
    claims, closest = [], collections.Counter[Path]()
    for annotation in annotations:
        hint = next((hint for hint in annotation.image_hints if name_key(hint.stem) in by_stem), None)
        if hint is None:
            problems.append(_orphan(annotation))
            continue
        best, *others = sorted(by_stem[name_key(hint.stem)], key=lambda image: _likeness(hint, image), reverse=True)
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


def _one_each(claims: list[tuple[Path, Annotation]], problems: list[Problem]) -> dict[Path, Annotation]:
    matched: dict[Path, Annotation] = {}
    for image, annotation in sorted(claims, key=lambda c: _likeness(c[1].image_hints[0], c[0]), reverse=True):
        first = matched.setdefault(image, annotation)
        if first is not annotation:
            twice = f"labels {image}, as {first.source} does. Keep one of them."
            problems.append(Problem(str(annotation.source), twice, fatal=len(first.boxes) != len(annotation.boxes)))
    return matched


def _labelled(frame: Frame, annotation: Annotation, classes: Sequence[str], problems: list[Problem]) -> Frame:
    scale = np.divide(frame.size, annotation.size or frame.size)
    if annotation.size != (1, 1) and abs(scale[0] / scale[1] - 1) > 0.02:
        shapes = f"was drawn on an image of {annotation.size}, but {frame.path} is {frame.size} when upright."
        problems.append(Problem(str(annotation.source), f"{shapes} Label the upright image.", fatal=True))
    boxes = (np.reshape([box.xyxy for box in annotation.boxes], (-1, 4)) * np.tile(scale, 2)).clip(0, frame.size * 2)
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
    frame = replace(frame, labelled=True, uncorrected=annotation.uncorrected)
    return replace(frame, boxes=boxes[kept], names=tuple(names), mask_path=mask, mostly_hidden=hidden)
