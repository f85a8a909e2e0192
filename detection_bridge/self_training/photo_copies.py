"""What is made from the photos, which are never changed: scaled copies, backdrops, and collages of their parts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data.dataset import Dataset, read_dataset, write_classes, write_sample
from ...data.folders import is_fresh, key_of, staged
from ...data.frames import Frame
from ...data.instances import box_areas, box_overlaps, box_sides
from ...data.processes import read_ahead
from ...data.rendering.backdrops import MAX_PHOTOS
from ...data.sample import Sample

_CELL_PER_PART = 1.35
_USES = 12  # collages that each part is in
_MOST_COLLAGES = 200


def write_scaled(photos: Dataset, zoom: float, out: Path) -> Dataset:
    """The camera's own pixels at this zoom, with the labels and ignore regions that the photos have."""

    def write(frame: Frame) -> None:
        sample = replace(frame.load(), mask=None).zoomed(zoom)
        write_sample(partial, frame.name, sample, photos.classes if frame.labelled else None)

    if not is_fresh(out, key := key_of(photos.key, zoom)):
        with staged(out, "photos", key, inputs=[photos.root]) as partial:
            list(read_ahead(write, photos.frames))
            write_classes(partial, photos.classes)
    ignored, scaled = {frame.name: frame.ignored * zoom for frame in photos.frames}, read_dataset(out)
    return replace(scaled, frames=tuple(replace(frame, ignored=ignored[frame.name]) for frame in scaled.frames))


def write_backdrops(photos: Dataset, zoom: float, out: Path) -> Dataset:
    """Copies with the labels and ignore regions painted out. With no labels at all, the renderer clears them itself."""

    def write(frame: Frame) -> None:
        sample = replace(frame.load(), mask=None).zoomed(zoom)
        bare = Sample(sample.erased(np.vstack([sample.boxes, sample.ignored])).image)
        write_sample(partial, frame.name, bare, () if frame.labelled else None)

    if not is_fresh(out, key := key_of(photos.key, zoom)):
        with staged(out, "backdrops", key, inputs=[photos.root]) as partial:
            list(read_ahead(write, photos.spread(MAX_PHOTOS)))
    return read_dataset(out)


def write_collages(photos: Dataset, tile: int, out: Path, seed: int) -> Dataset | None:
    """Tiles of windows round the photos' parts, side by side, in which rare classes get more than their share.

    A photo of one small part is nearly all background, and would teach the detector little of the part. Where the
    photos are about as dense as a collage would be, there are none.
    """
    parts = [(frame, index) for frame in photos.frames for index in range(len(frame.names))]
    if not parts:
        return None
    lengths = box_sides(np.array([frame.boxes[index] for frame, index in parts])).max(axis=1)
    across = min(int(tile / (_CELL_PER_PART * np.quantile(lengths, 0.85))), 5)
    in_a_tile = len(parts) / sum(max(math.prod(frame.size) / tile**2, 1) for frame in photos.frames)
    if across < 2 or in_a_tile > 1:
        return None
    rng, cell = np.random.default_rng(seed), tile // across
    names = np.array([frame.names[index] for frame, index in parts])
    clear = [_is_clear(frame, index, cell) for frame, index in parts]
    _, kinds, counts = np.unique(names, return_inverse=True, return_counts=True)
    if not (odds := (lengths < cell) * clear / np.sqrt(counts[kinds])).any():
        return None
    count = min(math.ceil(_USES * len(parts) / across**2), _MOST_COLLAGES)
    if not is_fresh(out, key := key_of(photos.key, tile, seed)):
        with staged(out, "collages", key) as partial:
            for number in range(count):
                picks = rng.choice(len(parts), across**2, p=odds / odds.sum())
                collage = _side_by_side([window_round(rng, *parts[pick], cell) for pick in picks], across)
                write_sample(partial, f"{number:06d}", collage, photos.classes)
            write_classes(partial, photos.classes)
    return read_dataset(out)


def _is_clear(frame: Frame, index: int, side: int) -> bool:
    """Whether no window round this box can show an ignore region, other than one that the box mostly covers."""
    box = frame.boxes[[index]]
    apart = frame.ignored[box_overlaps(frame.ignored, box)[:, 0] < 0.5 * box_areas(frame.ignored)]
    return not box_overlaps(apart, np.hstack([box[:, 2:] - side, box[:, :2] + side])).any()


def window_round(rng: np.random.Generator, frame: Frame, index: int, side: int) -> Sample:
    """Holds the whole of one box."""
    photo, box = frame.load(), frame.boxes[index]
    corner = rng.uniform(box[2:] - side, box[:2]).clip(0, np.maximum(np.subtract(photo.size, side), 0))
    return photo.crop(int(corner[0]), int(corner[1]), side, side).padded(side, side)


def _side_by_side(windows: Sequence[Sample], across: int) -> Sample:
    side = windows[0].size[0]
    image = np.vstack([np.hstack([w.image for w in windows[i : i + across]]) for i in range(0, len(windows), across)])
    boxes = [window.boxes + side * np.tile(divmod(i, across)[::-1], 2) for i, window in enumerate(windows)]
    return Sample(image, boxes=np.vstack(boxes), names=tuple(name for window in windows for name in window.names))
