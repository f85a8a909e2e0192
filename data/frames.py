"""The pictures in a folder, surveyed once."""

import collections
import functools
import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from .errors import InputError, Problem
from .folders import file_digest
from .formats import images as image_files
from .sample import Sample

_UNREAD = frozenset({".heic", ".heif", ".dng"})
_SUFFIXES = image_files.IMAGE_SUFFIXES | image_files.VIDEO_SUFFIXES | _UNREAD
_NOT_PHOTOS = frozenset({"masks", "mask", "mask_visib", "depth", "segmentationclass", "segmentationobject"})


@dataclass(frozen=True)
class Frame:
    """What is known of one image without holding its pixels."""

    path: Path
    name: str  # unique in its dataset: the path from the root, less the suffix and any `images` folder
    size: tuple[int, int]
    mean_grey: float
    digest: str  # of the file
    pixel_digest: str  # the same for a copy in another lossless format
    white: int | None = None  # of a 16-bit file
    video_frame: int | None = None
    labelled: bool = False  # a labelled frame with no boxes shows no parts; an unlabelled one may show any
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    names: tuple[str, ...] = ()
    ignored: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))  # regions, as in `Sample`
    mask_path: Path | None = None
    mostly_hidden: frozenset[int] = frozenset()  # which boxes show at most half of their object, if that is known
    uncorrected: bool = False  # its labels are a detector's, and no person has changed or verified them

    def with_white(self, white: int) -> "Frame":
        """Raises a 16-bit frame's white, to put it on one scale with others from its camera."""
        if self.white is None or self.white >= white:
            return self
        return replace(self, white=white, mean_grey=self.mean_grey * self.white / white)

    def load(self) -> Sample:
        image = image_files.to_uint8(image_files.decode(self.path, self.video_frame), self.white or 255)
        mask = image_files.read_mask(self.mask_path) if self.mask_path else None
        # Masks from other tools may number something else than the label file's rows.
        fits = mask is not None and mask.shape == image.shape[:2] and mask.max() == len(self.names)
        return Sample(image, self.boxes, self.names, mask if fits else None, self.ignored)


def picture_files(root: Path, files: list[Path]) -> list[Path]:
    files = [path for path in files if path.suffix.lower() in _SUFFIXES]
    return [path for path in files if not _NOT_PHOTOS & {part.lower() for part in _folders_from(root, path)}]


def read_frames(root: Path, files: list[Path]) -> tuple[list[Frame], list[Problem]]:
    """Decodes every picture once, so that a broken one is found now and not hours later."""
    pictures, problems = _pictures(picture_files(root, files))
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        results = list(pool.map(lambda picture: _try_frame(root, *picture), pictures))
    problems += [result for result in results if isinstance(result, Problem)]
    frames = [result for result in results if isinstance(result, Frame)]
    white = max((frame.white or 0 for frame in frames), default=0)
    uses = collections.Counter(frame.name.casefold() for frame in frames)
    names = [f"{f.name}-{index}" if uses[f.name.casefold()] > 1 else f.name for index, f in enumerate(frames)]
    return [replace(frame.with_white(white), name=name) for frame, name in zip(frames, names, strict=True)], problems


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
        elif suffix in _UNREAD:
            problems.append(Problem(str(path), "is skipped: this format is not read. Save it as JPEG or PNG."))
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
    return Frame(path, name, size, grey, digest, pixel_digest, white, video_frame)
