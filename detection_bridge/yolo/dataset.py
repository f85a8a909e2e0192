"""Datasets that plain `yolo train` accepts wherever they are moved: no absolute path and no link."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import joblib
import numpy as np
import yaml

from ...data.dataset import Dataset, write_classes, write_sample
from ...data.errors import InputError
from ...data.folders import file_digest, key_of
from ...data.frames import Frame
from ...data.instances import box_sides
from ...data.sample import Sample

IGNORED_FILE = "ignored.npz"  # by tile, its ignore regions as rows like those of a label file
_VAL_EVERY = 25
_MIN_EMPTY_TILES = 2
_LARGEST_SHARE = 0.6  # of a tile


def write_data_yaml(root: Path, names: Sequence[str], classes: Sequence[str], val_among: int | None = None) -> None:
    """Lists the images `names` of `root` for Ultralytics. Validation gets a slice of the first `val_among`."""
    val = set(names[:val_among:_VAL_EVERY])
    train = [name for name in names if name not in val] or names
    for split, members in (("train", train), ("val", sorted(val))):
        (root / f"{split}.txt").write_text("".join(f"./images/{name}.png\n" for name in members), encoding="utf-8")
    # Every name is quoted, so that no YAML reader takes `no` or `001` for anything but text.
    quoted = yaml.safe_dump({"names": list(classes)}, default_style='"', allow_unicode=True)
    (root / "data.yaml").write_text(f"train: train.txt\nval: val.txt\n{quoted}", encoding="utf-8")
    write_classes(root, classes)


def write_tiled_dataset(
    root: Path,
    sources: Sequence[Dataset],
    classes: Sequence[str],
    tile: int,
    zoom: float = 1.0,
    shares: Sequence[float] = (),
    masks: bool = False,
) -> None:
    """Cuts every source into squares of one size. Ultralytics would otherwise resize each image, and its parts.

    A source's tiles are listed as many times as it takes to make up its entry in `shares`, if it has one above 0.
    """

    ignored = {}

    def write(name: str, frame: Frame) -> list[str]:
        sample = (frame if masks else replace(frame, mask_path=None)).load()
        tiles = _worth_keeping(sample.zoomed(zoom).tiles(tile))
        names = [f"{name}-{number}" for number in range(len(tiles))]
        for tile_name, piece in zip(names, tiles, strict=True):
            write_sample(root, tile_name, piece, classes)
            if len(regions := piece.ignored):
                ignored[tile_name] = np.hstack([(regions[:, :2] + regions[:, 2:]) / 2, box_sides(regions)]) / tile
        return names

    written = []
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        for number, source in enumerate(sources):
            stems = [f"{number}-{index:06d}" for index in range(len(source.frames))]
            written.append([name for names in pool.map(write, stems, source.frames) for name in names])
    if ignored:
        np.savez(root / IGNORED_FILE, allow_pickle=False, **dict(sorted(ignored.items())))
    write_data_yaml(root, _repeated(written, shares or [0] * len(sources)), classes, val_among=len(written[0]))
    with (root / "data.yaml").open("a") as file:
        file.write(f"# Train with imgsz={tile}, which keeps the parts at their size.\n")


def masks_key(sources: Sequence[Dataset]) -> str:
    """Changes with any mask. Refuses sources that have none, or one that does not number its image's boxes."""
    masked = [(frame, frame.mask_path) for source in sources for frame in source.frames if frame.mask_path]
    if not masked:
        raise InputError(f"{sources[0].root} has no masks to learn outlines from. `cad2real render` writes some.")
    for frame, file in masked:
        if frame.load_mask() is None:
            raise InputError(
                f"{file} does not fit its image. A mask has the image's size, and the value k on the part in row k of "
                "the label file."
            )
    return key_of([file_digest(file) for _, file in masked])


def _repeated(groups: Sequence[list[str]], shares: Sequence[float]) -> list[str]:
    """Those with no share divide what is left by their sizes. No tile is dropped."""
    unweighted = sum(len(names) for names, share in zip(groups, shares, strict=True) if not share)
    due = [share or (1 - sum(shares)) * len(names) / unweighted for names, share in zip(groups, shares, strict=True)]
    total = max(len(names) / share for names, share in zip(groups, due, strict=True))
    return [
        name
        for names, share in zip(groups, due, strict=True)
        for name in itertools.islice(itertools.cycle(names), round(share * total))
    ]


def zoom_to_fit(sources: Sequence[Dataset], tile: int) -> float:
    """1, unless the parts are so large that tiles would show only pieces of them."""
    boxes = np.concatenate([frame.boxes for source in sources for frame in source.frames])
    return round(min(_LARGEST_SHARE * tile / float(np.percentile(box_sides(boxes).max(axis=1), 95)), 1), 3)


def _worth_keeping(tiles: list[Sample]) -> list[Sample]:
    """Bare floor must not swamp a few small parts: of the empty tiles, only as many of the busiest are kept."""
    full, empty = [tile for tile in tiles if tile.names], [tile for tile in tiles if not tile.names]
    empty.sort(key=lambda tile: -cv2.norm(tile.image[2:], tile.image[:-2], cv2.NORM_L2SQR))
    return full + empty[: max(len(full), _MIN_EMPTY_TILES)]
