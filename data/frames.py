"""The pictures in a folder, surveyed once."""

import collections
import functools
import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from .errors import InputError, Problem
from .folders import file_digest
from .formats import images as image_files
from .instances import Instances
from .sample import Sample

PICTURE_SUFFIXES = image_files.IMAGE_SUFFIXES | image_files.VIDEO_SUFFIXES
_NOT_PHOTOS = re.compile(
    r"(?i)masks|(mask|mask_visib|depth|aolp|dolp)(_cam\d+|_xyz|_photoneo)?|segmentation(class|object)"
)
_LAST_WORD = re.compile(r"(.+)[-_.]([A-Za-z]+)")
_DEPTH_MAP = re.compile(r"(?i)(?<![a-z])(depth|disparity)")


@dataclass(frozen=True, eq=False)
class Frame(Instances):
    """What is known of one image without holding its pixels. Its mask, too, is read only by `load`."""

    path: Path
    name: str  # unique in its dataset: the path from the root, less the suffix and any `images` folder
    size: tuple[int, int]
    mean_grey: float
    digest: str  # of the file
    pixel_digest: str  # the same for a copy in another lossless format
    white: int | None = None  # of a 16-bit file
    video_frame: int | None = None
    pages: int = 1  # in the file, of which this is the first
    labelled: bool = False  # a labelled frame with no boxes shows no parts; an unlabelled one may show any
    mask_path: Path | None = None
    mostly_hidden: frozenset[int] = frozenset()  # which boxes show at most half of their object, if that is known
    uncorrected: bool = False  # its labels are a detector's, and no person has changed or verified them

    def with_white(self, white: int) -> "Frame":
        """Raises a 16-bit frame's white, to put it on one scale with others from its camera."""
        if self.white is None or self.white >= white:
            return self
        return replace(self, white=white, mean_grey=self.mean_grey * self.white / white)

    def select(self, keep: np.ndarray) -> Self:
        """The mask's file numbers all the parts, so it is kept only if they all stay as they are."""
        every = np.arange(len(self.boxes))
        hidden = frozenset(new for new, old in enumerate(every[keep]) if old in self.mostly_hidden)
        mask_path = self.mask_path if np.array_equal(every[keep], every) else None
        return replace(super().select(keep), mostly_hidden=hidden, mask_path=mask_path)

    def load(self) -> Sample:
        image = image_files.to_uint8(image_files.decode(self.path, self.video_frame), self.white or 255)
        return Sample(image, boxes=self.boxes, names=self.names, mask=self.load_mask(), ignored=self.ignored)

    def load_mask(self) -> np.ndarray | None:
        """None also if it does not fit. Masks from other tools may number something else than the label file's rows."""
        mask = image_files.read_mask(self.mask_path) if self.mask_path else None
        return mask if mask is not None and mask.shape == self.size[::-1] and mask.max() == len(self.names) else None


def picture_files(root: Path, files: list[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES and not _aside(root, path)]


def read_frames(root: Path, files: list[Path]) -> tuple[list[Frame], list[Problem]]:
    """Decodes every picture once, so that a broken one is found now and not hours later."""
    pictures, problems = _pictures(picture_files(root, files))
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        results = list(pool.map(lambda picture: _try_frame(root, *picture), pictures))
    problems += dict.fromkeys(result for result in results if isinstance(result, Problem))
    frames = [result for result in results if isinstance(result, Frame)]
    depth_maps = {frame.path for frame in frames if _is_depth_map(frame)}
    if len(depth_maps) < len(frames):  # on their own, they are what the user means to train on
        problems += [Problem(str(path), "is skipped: it is a depth map.") for path in sorted(depth_maps)]
        frames = [frame for frame in frames if frame.path not in depth_maps]
    problems += [
        Problem(str(f.path), f"has {f.pages} pages, and only the first is read. Save each as a file of its own.")
        for f in frames
        if f.pages > 1
    ]
    uses = collections.Counter(frame.name.casefold() for frame in frames)
    names = [f"{f.name}-{index}" if uses[f.name.casefold()] > 1 else f.name for index, f in enumerate(frames)]
    frames = [replace(frame, name=name) for frame, name in zip(_on_shared_scales(frames), names, strict=True)]
    return frames, problems + _folders_aside(root, files)


def _aside(root: Path, path: Path) -> Path | None:
    """The folder of masks or depth maps that `path` lies in."""
    folders = _folders_from(root, path)
    return next((root.joinpath(*folders[: i + 1]) for i, n in enumerate(folders) if _NOT_PHOTOS.fullmatch(n)), None)


def _folders_aside(root: Path, files: list[Path]) -> list[Problem]:
    """`masks` beside `images` is our own layout, and is read with the labels."""
    folders = {folder for path in files if path.suffix.lower() in PICTURE_SUFFIXES and (folder := _aside(root, path))}
    unread = sorted(f for f in folders if not (f.name == "masks" and f.with_name("images").is_dir()))
    return [Problem(str(folder), "is skipped: by its name, it holds masks or depth maps.") for folder in unread]


def _is_depth_map(frame: Frame) -> bool:
    return frame.white is not None and bool(_DEPTH_MAP.search(frame.path.stem))


def _on_shared_scales(frames: list[Frame]) -> list[Frame]:
    """16-bit frames of one kind share a white.

    Another suffix makes another kind, and so does `a_range` beside `a`, or `01_range` beside `01_intensity`.
    """
    stems = {frame.path.with_suffix("") for frame in frames}
    words = {stem: _LAST_WORD.fullmatch(str(stem)) for stem in stems}
    numbered = collections.Counter(named[1] for named in words.values() if named and named[1][-1].isdigit())

    def kind(frame: Frame) -> tuple[str, str]:
        named = words[frame.path.with_suffix("")]
        word = named[2] if named and (Path(named[1]) in stems or numbered[named[1]] > 1) else ""
        return frame.path.suffix.lower()[:4], word

    whites = collections.defaultdict[tuple[str, str], int](int)
    for frame in frames:
        whites[kind(frame)] = max(whites[kind(frame)], frame.white or 0)
    return [frame.with_white(whites[kind(frame)]) for frame in frames]


def _folders_from(root: Path, path: Path) -> tuple[str, ...]:
    return path.relative_to(root).parts[:-1]


def _pictures(files: list[Path]) -> tuple[list[tuple[Path, int | None]], list[Problem]]:
    """Each still, and some frames of each video."""
    stills = {path.with_suffix("") for path in files if path.suffix.lower() in image_files.IMAGE_SUFFIXES}
    pictures: list[tuple[Path, int | None]] = []
    problems = []
    for path in files:
        suffix = path.suffix.lower()
        if suffix in image_files.IMAGE_SUFFIXES:
            pictures.append((path, None))
        elif suffix in image_files.VIDEO_SUFFIXES and path.with_suffix("") in stills:
            problems.append(Problem(str(path), "is skipped: it is the moving half of the photo with its name."))
        elif suffix in image_files.VIDEO_SUFFIXES:
            pictures += [(path, number) for number in image_files.video_frame_numbers(path)]
    return pictures, problems


def _try_frame(root: Path, path: Path, video_frame: int | None) -> Frame | Problem:
    try:
        status = path.stat()
        frame = _survey(path, video_frame, _digest(path, (status.st_ino, status.st_size, status.st_ctime_ns)))
    except InputError as error:
        return Problem(str(path), f"is skipped: {error}.")
    except Exception as error:  # each of Pillow's decoders fails in ways of its own
        return Problem(str(path), f"is skipped: it cannot be decoded ({error}).")
    folders = [part for part in _folders_from(root, path) if part.lower() != "images"]
    return replace(frame, name="/".join([*folders, frame.name]))


@functools.lru_cache(maxsize=1 << 18)
def _digest(path: Path, version: tuple[int, ...]) -> str:
    return file_digest(path)


@functools.lru_cache(maxsize=1 << 18)
def _survey(path: Path, video_frame: int | None, digest: str) -> Frame:
    """Cached, as several stages of one run read the same folder."""
    pixels = image_files.decode(path, video_frame)
    white = None if pixels.dtype == np.uint8 else image_files.white_level(pixels)
    grey = float(image_files.LUMA @ cv2.mean(pixels)[:3]) * 255 / (white or 255)
    name = path.stem if video_frame is None else f"{path.stem}-{video_frame:06d}"
    size, pixel_digest = (pixels.shape[1], pixels.shape[0]), hashlib.sha256(pixels.data).hexdigest()
    pages = image_files.page_count(path) if video_frame is None else 1
    return Frame(path, name, size, grey, digest, pixel_digest, white, video_frame, pages)
