"""Tiles of the photos with rendered parts and scraps laid over them, after DACS (Tranheden et al., 2021).

Only parts in plain view get pseudo-labels. Hiding those again teaches the detector real parts that are half hidden.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ...data.dataset import Dataset, read_dataset, write_classes, write_sample
from ...data.folders import is_fresh, key_of, staged
from ...data.instances import box_sides, boxes_of
from ...data.processes import read_ahead
from ...data.rendering.occluders import occlude
from ...data.sample import Sample
from .photo_copies import window_round

_USES = 5  # mixed tiles for each photo
_MOST_TILES = 500
_MOST_PASTED = 0.6  # of a render's parts
_LEAST_VISIBLE = 0.3  # of a real part; one that shows less becomes an ignore region


def write_mixed(
    photos: Dataset, renders: Dataset, backdrops: Dataset, tile: int, out: Path, seed: int
) -> Dataset | None:
    """None if the photos have no part that fits a tile, or the renders no masks."""
    parts = [(f, i) for f in photos.frames for i, box in enumerate(f.boxes) if box_sides(box).max() < tile]
    masked = [frame for frame in renders.frames if frame.mask_path]
    if not parts or not masked:
        return None
    ignored: dict[str, np.ndarray] = {}

    def write(number: int) -> None:
        rng = np.random.default_rng([seed, number])
        photo = window_round(rng, *parts[rng.integers(len(parts))], tile)
        texture = cv2.resize(backdrops.frames[rng.integers(len(backdrops.frames))].load().image, photo.size)
        sample = mixed(rng, photo, masked[rng.integers(len(masked))].load(), texture)
        write_sample(partial, f"{number:06d}", sample, photos.classes)
        ignored[f"{number:06d}"] = sample.ignored

    if not is_fresh(out, key := key_of(photos.key, renders.key, backdrops.key, tile, seed)):
        with staged(out, "collages", key) as partial:
            list(read_ahead(write, range(min(_USES * len(photos.frames), _MOST_TILES))))
            write_classes(partial, photos.classes)
            np.savez(partial / "ignored.npz", allow_pickle=False, **dict(sorted(ignored.items())))
    tiles = read_dataset(out)
    with np.load(out / "ignored.npz") as regions:
        return replace(tiles, frames=tuple(replace(frame, ignored=regions[frame.name]) for frame in tiles.frames))


def mixed(rng: np.random.Generator, photo: Sample, render: Sample, texture: np.ndarray) -> Sample:
    """Scraps of `texture` go over the photo's parts, and then some of the render's parts over all."""
    image = photo.image.copy()
    covered = occlude(rng, image, photo.boxes, texture)
    render = (Sample(render.image) if render.mask is None else render).padded(*photo.size).crop(0, 0, *photo.size)
    render = render.select(rng.random(len(render.names)) < rng.uniform(0, _MOST_PASTED))
    pasted = np.zeros_like(covered) if render.mask is None else render.mask > 0
    weight = cv2.GaussianBlur(pasted.astype(np.float32), (3, 3), 0.6)
    image = cv2.blendLinear(render.image, image, weight, 1 - weight)
    boxes, shown = _visible(photo.boxes, covered | pasted)
    names = photo.select(shown).names + render.names
    ignored = np.vstack([photo.ignored, photo.boxes[~shown]])
    return Sample(image, boxes=np.vstack([boxes[shown], render.boxes]), names=names, ignored=ignored)


def _visible(boxes: np.ndarray, covered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What is left of each box, and whether that is enough to label. A part is taken for the ellipse in its box."""
    left, shown = boxes.copy(), np.zeros(len(boxes), bool)
    rows, columns = (steps + 0.5 for steps in np.ogrid[: covered.shape[0], : covered.shape[1]])
    for index, box in enumerate(boxes):
        (x, y), (width, height) = (box[:2] + box[2:]) / 2, np.maximum(box_sides(box), 2)
        part = ((columns - x) / width) ** 2 + ((rows - y) / height) ** 2 < 0.25
        before, after = (boxes_of(region.astype(np.uint8), 1)[0] for region in (part, part & ~covered))
        left[index] += after - before
        shown[index] = (part & ~covered).sum() > _LEAST_VISIBLE * part.sum()
    return left, shown
