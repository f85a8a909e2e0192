"""A folder of images, with whatever labels it holds, read as one dataset; and our own layout for writing one."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .errors import InputError, Problem, raise_if_fatal
from .folders import STAMP, PathLike, input_root, key_of, list_files
from .formats import images as image_files
from .formats.annotating import ImagesByStem, annotate
from .formats.labels.reading import read_labels
from .formats.labels.yolo import class_lists_above
from .formats.unread import unread_problems
from .frames import PICTURE_SUFFIXES, Frame, picture_files, read_frames
from .instances import box_sides
from .names import distinct_classes, name_key
from .sample import Sample
from .shards import Shard

_READ_SUFFIXES = PICTURE_SUFFIXES | {".txt", ".xml", ".json", ".yaml", ".yml", ".names"}


@dataclass(frozen=True)
class Dataset:
    root: Path
    classes: tuple[str, ...]
    frames: tuple[Frame, ...]
    problems: tuple[Problem, ...]

    @property
    def key(self) -> str:
        """Changes with any pixel or label, and not with where the folder lies."""
        frames = [(f.name, f.digest, f.labelled, f.boxes.tolist(), f.names, bool(f.mask_path)) for f in self.frames]
        ignored = {frame.name: frame.ignored.tolist() for frame in self.frames if len(frame.ignored)}
        return key_of(self.classes, frames, *filter(None, [ignored]))

    def checked(self) -> "Dataset":
        """Refuses labels that are flawed."""
        raise_if_fatal(self.problems)
        return self

    def labelled(self) -> "Dataset":
        """The frames that a person has labelled. There must be some, and no flaw in the labels."""
        whole = self.checked().without_uncorrected()
        frames = tuple(frame for frame in whole.frames if frame.labelled)
        if not any(frame.names for frame in frames):
            cause = f"{self.root} holds no boxes. Give the folder that holds both the images and their labels."
            raise InputError("\n".join([cause, *map(str, whole.problems[:3])]))
        left_out = [Problem(str(f.path), "has no labels, so it is left out.") for f in whole.frames if not f.labelled]
        return replace(self, frames=frames, problems=(*whole.problems, *left_out))

    def unlabelled(self) -> "Dataset":
        return self.where(lambda frame: not frame.labelled)

    def where(self, keep: Callable[[Frame], object]) -> "Dataset":
        return replace(self, frames=tuple(filter(keep, self.frames)))

    def keeping_labels(self, count: int) -> "Dataset":
        """Only `count` of the labelled frames, evenly spaced, keep their labels."""
        kept = {frame.name for frame in self.where(lambda frame: frame.labelled).spread(count)}
        return self._without_labels(lambda frame: frame.name not in kept)

    def without_uncorrected(self) -> "Dataset":
        """Pre-labels that no person has touched do not count as labels."""
        count = sum(frame.uncorrected for frame in self.frames)
        note = f"has {count} pre-label files or entries that nobody has corrected or verified, which are ignored."
        noted = replace(self, problems=(*self.problems, Problem(str(self.root), note))) if count else self
        return noted._without_labels(lambda frame: frame.uncorrected)

    def _without_labels(self, drop: Callable[[Frame], bool]) -> "Dataset":
        return replace(self, frames=tuple(_unlabelled(frame) if drop(frame) else frame for frame in self.frames))

    def thinned(self, count: int) -> "Dataset":
        return replace(self, frames=tuple(self.spread(count)))

    @property
    def white(self) -> int:
        """The value that most 16-bit frames take for white, or 0 if there are none."""
        return statistics.mode([frame.white for frame in self.frames if frame.white] or [0])

    def with_white(self, white: int) -> "Dataset":
        return replace(self, frames=tuple(frame.with_white(white) for frame in self.frames))

    def with_classes(self, classes: Sequence[str], *, for_training: bool = False) -> "Dataset":
        """Matches the classes to `classes` by name, in any order or letter case, and drops the boxes of others.

        If each side has a class that the other lacks, they may be one part under two names. `for_training`, a frame
        that shows such a class then counts as unlabelled, so that the part is never taught as background.
        """
        spelling = {name_key(name): name for name in classes}
        unknown = [name for name in self.classes if name_key(name) not in spelling]
        shown = {name_key(name) for frame in self.frames for name in frame.names}
        if shown and len(unknown) == len(self.classes):
            raise InputError(
                f"{self.root} has the classes {unknown}, and none of them is among {list(classes)}. "
                "Classes are matched by name: rename them, or add a classes.txt with one name a line."
            )
        lacking = [name for key, name in spelling.items() if shown and key not in shown]
        wary = for_training and bool(lacking)
        effect = "so the photos that show it count as unlabelled" if wary else "and ignored"
        notes = [f"has the class {name!r}, which is unknown {effect}." for name in unknown]
        notes += [f"has no boxes of the class {name!r}." for name in lacking]
        frames = []
        for frame in self.frames:
            known = np.array([name_key(name) in spelling for name in frame.names], bool)
            if not known.all():
                frame = _unlabelled(frame) if wary else frame.select(known)
            frames.append(replace(frame, names=tuple(spelling[name_key(name)] for name in frame.names)))
        problems = (*self.problems, *(Problem(str(self.root), note) for note in notes))
        return Dataset(self.root, tuple(classes), tuple(frames), problems)

    def spread(self, count: int) -> list[Frame]:
        """At most `count` frames, evenly spaced."""
        picks = np.linspace(0, len(self.frames), min(count, len(self.frames)), endpoint=False)
        return [self.frames[int(pick)] for pick in picks]


def _unlabelled(frame: Frame) -> Frame:
    none = np.zeros((0, 4))
    bare = replace(frame, labelled=False, uncorrected=False, boxes=none, names=(), ignored=none)
    return replace(bare, mask_path=None, mostly_hidden=frozenset())


def read_dataset(
    path: PathLike, images: PathLike | None = None, *, labels: bool = True, shard: Shard | None = None
) -> Dataset:
    """Reads a folder, an image, a video or a label file. `images` has the pictures if `path` has labels alone.

    With a `shard`, only its share of the pictures is opened.
    """
    root = input_root(path)
    files = list_files(root)
    for gate in [file for file in files if file.name == "gate.json"]:  # what it set aside is no part of the dataset
        files = [file for file in files if not file.is_relative_to(gate.with_name("rejected"))]
    elsewhere = (
        set(picture_files(root, files)) - set(shard.of(picture_files(root, files)))
        if shard and shard.total > 1
        else set()
    )
    frames, problems = read_frames(root, [file for file in files if file not in elsewhere])
    if not frames and (images := images or _twin(root, "labels", "images")):
        apart = list_files(Path(images))
        frames, problems = read_frames(Path(images), apart)
        problems += unread_problems(f for f in apart if f.suffix.lower() not in _READ_SUFFIXES and f not in files)
    others = [file for file in files if file.suffix.lower() not in PICTURE_SUFFIXES]
    if not frames:
        remedy = "Give a folder of JPEG, PNG, BMP or TIFF files, or name it with --images if the labels lie apart."
        causes = [*problems, *unread_problems(file for file in others if file.suffix.lower() not in _READ_SUFFIXES)]
        raise InputError("\n".join([f"{images or root} holds no readable images. {remedy}", *map(str, causes[:3])]))
    is_ours = (root / STAMP).exists()  # then its other files are our own records
    if not labels:
        unread = [file for file in others if file.suffix.lower() not in _READ_SUFFIXES and not is_ours]
        return Dataset(root, (), tuple(frames), (*problems, *unread_problems(unread)))
    if twin := _twin(root, "images", "labels"):
        others += list_files(twin)
    # The labels of a picture that could not be read, or is another shard's, must not land on a namesake.
    stills = {frame.path for frame in frames if frame.video_frame is None}
    stills |= {
        p for p in {Path(p.where) for p in problems} | elsewhere if p.suffix.lower() in image_files.IMAGE_SUFFIXES
    }
    by_stem = ImagesByStem(sorted(stills))
    found, unread = read_labels(others, lambda stem: bool(by_stem.find(stem)), class_lists_above(root))
    classes = distinct_classes([*found.classes, *(box.name for a in found.annotations for box in a.boxes)])
    frames, misfits = annotate(frames, by_stem, found.annotations, classes)
    skipped = [] if is_ours else unread_problems(unread)
    return Dataset(root, classes, tuple(frames), (*problems, *found.problems, *misfits, *skipped))


def _twin(split: Path, kind: str, other_kind: str) -> Path | None:
    """`labels/train` for `images/train`, or the reverse. `images` itself stands for the pictures alone."""
    parent = split.absolute().parent
    twin = parent.parent / other_kind / split.name
    return twin if parent.name == kind and split.is_dir() and twin.is_dir() else None


def as_dataset(data: PathLike | Dataset, images: PathLike | None = None) -> Dataset:
    return data if isinstance(data, Dataset) else read_dataset(data, images)


def write_sample(root: Path, name: str, sample: Sample, classes: Sequence[str] | None) -> None:
    """Writes `images/NAME.png`, and with `classes` also `labels/NAME.txt` in YOLO's format and any `masks/NAME.png`."""
    image_files.write_image(root / "images" / f"{name}.png", sample.image)
    if classes is None:
        return
    centres = (sample.boxes[:, :2] + sample.boxes[:, 2:]) / 2
    rows = np.concatenate([centres, box_sides(sample.boxes)], axis=1) / (sample.size * 2)
    lines = [
        f"{classes.index(n)} {' '.join(f'{v:.6f}' for v in row)}\n" for n, row in zip(sample.names, rows, strict=True)
    ]
    label_file = root / "labels" / f"{name}.txt"
    label_file.parent.mkdir(parents=True, exist_ok=True)
    label_file.write_text("".join(lines))
    if sample.mask is not None:
        mask = sample.mask.astype(np.uint8 if len(sample.names) < 256 else np.uint16)
        image_files.write_image(root / "masks" / f"{name}.png", mask)


def write_classes(root: Path, classes: Sequence[str]) -> None:
    (root / "classes.txt").write_text("".join(f"{name}\n" for name in classes), encoding="utf-8")
