"""A folder of images, with whatever labels it holds, read as one dataset; and our own layout for writing one."""

import collections
import functools
import unicodedata
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from . import images as image_files
from .errors import InputError, Problem, raise_if_fatal
from .folders import PathLike, file_digest, key_of, list_files
from .label_formats import Annotation, read_labels
from .sample import Sample, box_areas, box_sides

_NOT_PHOTOS = frozenset({"masks", "mask", "mask_visib", "depth", "segmentationclass", "segmentationobject"})


@dataclass(frozen=True)
class Frame:
    """What is known of one image without holding its pixels."""

    path: Path
    name: str  # unique in its dataset: the path from the root, less the suffix and any `images` folder
    size: tuple[int, int]
    mean_grey: float
    digest: str
    white: int = 255
    video_frame: int | None = None
    labelled: bool = False  # a labelled frame with no boxes shows no parts; an unlabelled one may show any
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    names: tuple[str, ...] = ()
    mask_path: Path | None = None

    def load(self) -> Sample:
        image = image_files.to_uint8(image_files.decode(self.path, self.video_frame), self.white)
        mask = image_files.read_mask(self.mask_path) if self.mask_path else None
        # Masks from other tools may number something else than the label file's rows.
        fits = mask is not None and mask.shape == image.shape[:2] and mask.max() == len(self.names)
        return Sample(image, self.boxes, self.names, mask if fits else None)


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
        return key_of(self.classes, frames)

    def checked(self) -> "Dataset":
        """Refuses labels that are flawed."""
        raise_if_fatal(self.problems)
        return self

    def labelled(self) -> "Dataset":
        """The labelled frames alone. There must be some, and no flaw in the labels."""
        frames = tuple(frame for frame in self.checked().frames if frame.labelled)
        if not any(frame.names for frame in frames):
            raise InputError(
                f"{self.root} holds no boxes. Give the folder that holds both the images and their labels."
            )
        left_out = [Problem(str(f.path), "has no labels, so it is left out.") for f in self.frames if not f.labelled]
        return replace(self, frames=frames, problems=(*self.problems, *left_out))

    def unlabelled(self) -> "Dataset":
        return replace(self, frames=tuple(frame for frame in self.frames if not frame.labelled))

    def with_classes(self, classes: Sequence[str]) -> "Dataset":
        """Matches the classes to `classes` by name, in any order or letter case, and drops the boxes of others."""
        spelling = {class_key(name): name for name in classes}
        if self.classes and not any(class_key(name) in spelling for name in self.classes):
            raise InputError(
                f"{self.root} has the classes {list(self.classes)}, and none of them is among {list(classes)}. "
                "Classes are matched by name: rename them, or add a classes.txt with one name a line."
            )
        notes = [
            f"has the class {c!r}, which is unknown and ignored." for c in self.classes if class_key(c) not in spelling
        ]
        if own := {class_key(name) for frame in self.frames for name in frame.names}:
            notes += [f"has no boxes of the class {name!r}." for key, name in spelling.items() if key not in own]
        frames = []
        for frame in self.frames:
            known = [index for index, name in enumerate(frame.names) if class_key(name) in spelling]
            names = tuple(spelling[class_key(frame.names[index])] for index in known)
            mask_path = frame.mask_path if len(known) == len(frame.names) else None
            frames.append(replace(frame, boxes=frame.boxes[known], names=names, mask_path=mask_path))
        problems = (*self.problems, *(Problem(str(self.root), note) for note in notes))
        return Dataset(self.root, tuple(classes), tuple(frames), problems)

    def spread(self, count: int) -> list[Frame]:
        """At most `count` frames, evenly spaced."""
        picks = np.linspace(0, len(self.frames), min(count, len(self.frames)), endpoint=False)
        return [self.frames[int(pick)] for pick in picks]


def class_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return unicodedata.normalize("NFC", name).casefold()


def distinct_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Each class once, as it was first spelt."""
    spelling: dict[str, str] = {}
    for name in names:
        spelling.setdefault(class_key(name), name)
    return tuple(spelling.values())


def read_dataset(path: PathLike, images: PathLike | None = None, *, labels: bool = True) -> Dataset:
    """Reads a folder, an image, a video or a label file. `images` names the pictures when they lie elsewhere."""
    root = Path(path)
    if root.is_file() and root.suffix.lower() in (".yaml", ".yml"):
        root = root.parent
    files = list_files(root)
    if root / "gate.json" in files:  # what the label gate set aside is no part of the dataset
        files = [file for file in files if not file.is_relative_to(root / "rejected")]
    image_root = Path(images) if images else root
    frames, problems = _read_frames(image_root, list_files(image_root) if images else files)
    if not frames:
        skipped = "".join(f"\n{problem}" for problem in problems[:3])
        raise InputError(
            f"{image_root} holds no readable images. Give a folder of JPEG, PNG, BMP or TIFF files.{skipped}"
        )
    stems = {_stem(frame.path) for frame in frames} | {_stem(Path(problem.where)) for problem in problems}
    found = read_labels(files if labels else [], stems)
    classes = distinct_classes([*found.classes, *(box.name for a in found.annotations for box in a.boxes)])
    problems += found.problems
    for index, annotation in _match(found.annotations, frames, problems).items():
        frames[index] = _labelled(frames[index], annotation, classes, problems)
    return Dataset(root, classes, tuple(frames), tuple(problems))


class _Survey(NamedTuple):
    size: tuple[int, int]
    mean_grey: float  # at the file's own depth
    peak: int | None  # of a 16-bit file


@functools.lru_cache(maxsize=1 << 18)
def _digest(path: Path, version: tuple[int, ...]) -> str:
    return file_digest(path)


@functools.lru_cache(maxsize=1 << 18)
def _survey(path: Path, video_frame: int | None, digest: str) -> _Survey:
    pixels = image_files.decode(path, video_frame)
    peak = None if pixels.dtype == np.uint8 else int(pixels.max())
    return _Survey((pixels.shape[1], pixels.shape[0]), float(image_files.LUMA @ cv2.mean(pixels)[:3]), peak)


def _try_frame(root: Path, path: Path, video_frame: int | None) -> tuple[Frame, int | None] | Problem:
    try:
        status = path.stat()
        digest = _digest(path, (status.st_ino, status.st_size, status.st_ctime_ns))
        survey = _survey(path, video_frame, digest)
    except InputError as error:
        return Problem(str(path), f"is skipped: {error}.")
    except (OSError, ValueError, SyntaxError) as error:  # Pillow raises all three for broken files
        return Problem(str(path), f"is skipped: it cannot be decoded ({error}).")
    folders = [part for part in _folders_from(root, path) if part.lower() != "images"]
    suffix = "" if video_frame is None else f"-{video_frame:06d}"
    name = "/".join([*folders, path.stem + suffix])
    return Frame(path, name, survey.size, survey.mean_grey, digest + suffix, video_frame=video_frame), survey.peak


def _folders_from(root: Path, path: Path) -> tuple[str, ...]:
    return path.relative_to(root).parts[:-1]


def _read_frames(root: Path, files: list[Path]) -> tuple[list[Frame], list[Problem]]:
    """Decodes every picture once, so that a broken one is found now and not hours later."""
    files = [path for path in files if not _NOT_PHOTOS & {part.lower() for part in _folders_from(root, path)}]
    pictures: list[tuple[Path, int | None]] = []
    problems = []
    for path in files:
        if path.suffix.lower() in image_files.IMAGE_SUFFIXES:
            pictures.append((path, None))
        elif path.suffix.lower() in image_files.VIDEO_SUFFIXES:
            pictures += [(path, number) for number in image_files.video_frame_numbers(path)]
        elif path.suffix.lower() in (".heic", ".heif", ".dng"):
            problems.append(Problem(str(path), "is skipped: this format is not read. Save it as JPEG or PNG."))
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        results = list(pool.map(lambda picture: _try_frame(root, *picture), pictures))
    problems += [result for result in results if isinstance(result, Problem)]
    read = [result for result in results if not isinstance(result, Problem)]
    white = image_files.white_level(max((peak or 0 for _, peak in read), default=0))
    uses = collections.Counter(frame.name.casefold() for frame, _ in read)
    frames: list[Frame] = []
    for frame, peak in read:
        if peak is not None:
            frame = replace(frame, white=white, mean_grey=frame.mean_grey * 255 / white)
        if uses[frame.name.casefold()] > 1:
            frame = replace(frame, name=f"{frame.name}-{len(frames)}")
        frames.append(frame)
    return frames, problems


def _stem(path: Path) -> str:
    return class_key(path.stem)


def _match(annotations: list[Annotation], frames: list[Frame], problems: list[Problem]) -> dict[int, Annotation]:
    """Gives each annotation to the image with its stem whose path is most like its own."""
    by_stem = collections.defaultdict(list)
    for index, frame in enumerate(frames):
        if frame.video_frame is None:
            by_stem[_stem(frame.path)].append(index)
    claims = collections.defaultdict(list)
    for annotation in annotations:
        hint = next((hint for hint in annotation.image_hints if _stem(hint) in by_stem), None)
        if hint is None:
            missing = annotation.image_hints[-1].stem
            problems.append(Problem(str(annotation.source), f"labels {missing!r}, but there is no such image."))
            continue
        likeness = {index: _likeness(hint, frames[index].path) for index in by_stem[_stem(hint)]}
        best = [index for index in likeness if likeness[index] == max(likeness.values())]
        if len(best) > 1:
            choice = f"could label {frames[best[0]].path} or {frames[best[1]].path}. Rename one of them."
            problems.append(Problem(str(annotation.source), choice, fatal=True))
        else:
            claims[best[0]].append((likeness[best[0]], annotation))
    matched = {}
    for index, rivals in claims.items():
        matched[index], *others = (annotation for _, annotation in sorted(rivals, key=lambda rival: -rival[0]))
        for other in others:
            twice = f"labels {frames[index].path}, as {matched[index].source} does. Keep one of them."
            problems.append(Problem(str(other.source), twice, fatal=len(other.boxes) != len(matched[index].boxes)))
    return matched


def _likeness(hint: Path, image: Path) -> int:
    """Higher for each folder name (and the file name) that the paths share, and lower for each that they do not."""
    ours, theirs = collections.Counter(hint.parts), collections.Counter(image.parts)
    return 2 * (ours & theirs).total() - (theirs - ours).total()


def _labelled(frame: Frame, annotation: Annotation, classes: Sequence[str], problems: list[Problem]) -> Frame:
    scale = np.divide(frame.size, annotation.size or frame.size)
    if annotation.size != (1, 1) and abs(scale[0] / scale[1] - 1) > 0.02:
        shapes = f"was drawn on an image of {annotation.size}, but {frame.path} is {frame.size} when upright."
        problems.append(Problem(str(annotation.source), f"{shapes} Label the upright image.", fatal=True))
    boxes = (np.reshape([box.xyxy for box in annotation.boxes], (-1, 4)) * np.tile(scale, 2)).clip(0, frame.size * 2)
    spelling = {class_key(name): name for name in classes}
    kept, names = box_areas(boxes) > 0, []
    for box, keep in zip(annotation.boxes, kept, strict=True):
        if keep:
            names.append(spelling[class_key(box.name)])
        else:
            problems.append(Problem(box.where, "this box covers nothing of the image, so it is ignored."))
    images = next((folder for folder in frame.path.parents if folder.name == "images"), None)
    mask = images and images.with_name("masks") / frame.path.relative_to(images).with_suffix(".png")
    mask = mask if mask and kept.all() and mask.is_file() else None
    return replace(frame, labelled=True, boxes=boxes[kept], names=tuple(names), mask_path=mask)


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
