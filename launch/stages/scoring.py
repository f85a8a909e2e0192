"""The `score` stage: how like a reference some images are, pair by pair and as sets."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...data.dataset import Dataset, as_dataset
from ...data.errors import InputError
from ...data.folders import PathLike
from ...data.frames import Frame
from ...data.instances import box_sides
from ...data.paired.corrections import Corrections, read_lens
from ...data.paired.pairs import Pair, pair_up
from ...data.processes import read_ahead
from ...data.sample import Sample
from ...translation import metrics as formulas
from ..runtime import configure_jax
from .inception_features import BACKBONE, features_of

ON_PAIRS = {"ssim": formulas.SSIM_WINDOW, "psnr": 1, "cwssim": formulas.CWSSIM_MIN_SIDE}  # with the least side
ON_SETS = ("fid", "kid")
_OBJECT_SIDE = 128
_OBJECT_BATCH = 16
_BATCH_PIXELS = 2**19


def score(
    images: PathLike | Dataset,
    reference: PathLike | Dataset,
    *,
    metrics: Sequence[str] = tuple(ON_PAIRS),
    equalise: bool = False,
    match_colours: bool = False,
    camera: PathLike | None = None,
    backbone: PathLike | None = None,
    download: bool = True,
) -> dict[str, Any]:
    """Compares two files or two folders. Where either has boxes, `cwssim_object` comes with `cwssim`.

    Args:
        metrics: `ssim`, `psnr` and `cwssim` compare files of the same name; `fid` and `kid` compare the sets.
        equalise, match_colours, camera: corrections for pairs. `camera` is a JSON file that describes the lens.
        backbone: Inception's safetensors file, or its folder. Without it they are fetched once, if `download`.
    """
    if not metrics or not set(metrics) <= {*ON_PAIRS, *ON_SETS}:
        raise InputError(f"The metrics are {list(metrics)}, but must be among {[*ON_PAIRS, *ON_SETS]}.")
    configure_jax()
    ours, theirs = as_dataset(images), as_dataset(reference)
    results: dict[str, Any] = {}
    problems = [*ours.problems, *theirs.problems]
    if wanted := [name for name in metrics if name in ON_PAIRS]:
        pairs, lonely = pair_up(ours, theirs)
        check_sizes([frame for frame, _ in pairs], wanted)
        corrections = Corrections(equalise, match_colours, read_lens(camera) if camera else None)
        loaded = read_ahead(lambda pair: corrections(pair[0].load().image, with_objects(pair)), _by_size(pairs))
        results, problems = compare(loaded, wanted) | {"pairs": len(pairs)}, problems + lonely
    if wanted := [name for name in metrics if name in ON_SETS]:
        if few := [dataset.root for dataset in (ours, theirs) if len(dataset.frames) < 2]:
            raise InputError(f"FID and KID compare sets, but {few[0]} is one image. Give two folders.")
        features = [
            features_of(dataset.frames, Path(backbone) if backbone else None, download) for dataset in (ours, theirs)
        ]
        results |= {name: float(getattr(formulas, name)(*features)) for name in wanted}
        results |= {"backbone": BACKBONE, "images": list(map(len, features))}
    return results | {"problems": list(map(str, problems))}


def check_sizes(frames: Iterable[Frame], metrics: Sequence[str]) -> None:
    for frame, name in itertools.product(frames, metrics):
        if min(frame.size) < ON_PAIRS[name]:
            raise InputError(f"{frame.path} is {frame.size}, but {name} needs {ON_PAIRS[name]} px a side.")


def with_objects(pair: Pair) -> Sample:
    """The reference, with the boxes of the objects that are more than half visible: its own, or else its partner's."""
    labelled = pair[1] if pair[1].labelled else pair[0]
    shown = labelled.select(~np.isin(np.arange(len(labelled.names)), list(labelled.mostly_hidden)))
    return Sample(pair[1].load().image, boxes=shown.boxes, names=shown.names)


def compare(pairs: Iterable[tuple[np.ndarray, Sample]], metrics: Sequence[str]) -> dict[str, dict[str, float]]:
    """The mean, deviation, minimum and maximum of each metric. Neighbouring pairs of one size go in one batch."""
    values: dict[str, list[float]] = collections.defaultdict(list)
    crops: list[np.ndarray] = []
    for (height, width, _), alike in itertools.groupby(pairs, lambda pair: pair[0].shape):
        size = max(_BATCH_PIXELS // (height * width), 1)
        while batch := list(itertools.islice(alike, size)):
            stacked = np.array([(image, reference.image) for image, reference in batch])
            for name in metrics:
                values[name] += _in_batches(name, stacked, size)
            crops += [crop for pair in batch for crop in _object_crops(*pair)] if "cwssim" in metrics else []
            while len(crops) >= _OBJECT_BATCH:
                values["cwssim_object"] += _in_batches("cwssim", np.array(crops[:_OBJECT_BATCH]), _OBJECT_BATCH)
                del crops[:_OBJECT_BATCH]
    if crops:
        values["cwssim_object"] += _in_batches("cwssim", np.array(crops), _OBJECT_BATCH)
    summaries: dict[str, Any] = {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max}
    return {name: {key: float(summary(row)) for key, summary in summaries.items()} for name, row in values.items()}


def _in_batches(metric: str, pairs: np.ndarray, size: int) -> list[float]:
    """A short batch is filled up, so that it needs no program of its own."""
    full = pairs if len(pairs) == size else np.resize(pairs, (size, *pairs.shape[1:]))
    return np.asarray(getattr(formulas, metric)(full[:, 0], full[:, 1]))[: len(pairs)].tolist()


def _object_crops(image: np.ndarray, reference: Sample) -> list[np.ndarray]:
    boxes, size = reference.boxes.round().astype(int), (_OBJECT_SIDE, _OBJECT_SIDE)
    return [
        np.array(
            [
                np.asarray(Image.fromarray(x[top:bottom, left:right]).resize(size, Image.Resampling.BICUBIC))
                for x in (image, reference.image)
            ]
        )
        for left, top, right, bottom in boxes[box_sides(boxes).min(axis=1) > 1]
    ]


def _by_size(pairs: Sequence[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: pair[0].size)
