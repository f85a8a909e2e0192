"""TFDS builders for the two domains, apart or in pairs. They need no TensorFlow.

A record is a patch of a frame, a few crops wide, with points in it that are worth cropping round. Reading a crop then
costs the same whether the camera gives 256 px or 4K.
"""

import contextlib
import functools
import io
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np
import tensorflow_datasets as tfds
from etils import epath
from tensorflow_datasets.core.dataset_builder import ShardBasedBuilder

from .formats.images import encode
from .frames import Frame
from .paired.pairs import Pair
from .paired.regions import Regions
from .sample import Sample

_FOCUS_POINTS = 32
_ANYWHERE = 0.15  # the share of focus points that ignore parts and detail, so that plain floor is learnt too
_MAX_PATCHES = 20_000  # past this, each frame gives one
_FRAMES_PER_SHARD, _MAX_SHARDS = 50, 200


class _Domain(ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Written shard by shard: a `GeneratorBasedBuilder` holds 1 GB in memory, and needs TensorFlow beyond that."""

    VERSION = tfds.core.Version("1.0.0")
    code_path = epath.Path(__file__)  # TFDS cannot work it out in an editable install of a namespace package
    _IMAGES: Mapping[str, int] = {"image": 3}  # each picture of a record, with its channels

    def __init__(self, frames: Sequence[Frame], key: str, crop: int, data_dir: Path) -> None:
        """With a `crop` of 0, a record is a whole frame."""
        self._frames, self._crop = frames, crop
        super().__init__(data_dir=data_dir.resolve() / f"{key}-{crop}", file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            **{k: tfds.features.Image(shape=(None, None, c), encoding_format="png") for k, c in self._IMAGES.items()},
            "focus": tfds.features.Tensor(shape=(_FOCUS_POINTS, 2), dtype=np.int32),
            "frame": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        frames = range(len(self._frames))
        size = max(_FRAMES_PER_SHARD, len(frames) // _MAX_SHARDS)
        return {"train": [functools.partial(self._shard, frames[start : start + size]) for start in frames[::size]]}

    def _shard(self, numbers: range) -> Iterator[tuple[int, dict[str, Any]]]:
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            return enumerate(itertools.chain(*pool.map(lambda number: list(self._patches(number)), numbers)))

    def _load(self, number: int) -> Sample:
        """The channels of its image are those of all `_IMAGES`."""
        return self._frames[number].load()

    def _patches(self, number: int) -> Iterator[dict[str, Any]]:
        rng, sample = np.random.default_rng(number), self._load(number)
        # A small image is mirrored outwards: a flat margin would be a feature of one domain alone.
        margins = [(0, max(self._crop - side, 0)) for side in sample.image.shape[:2]]
        sample = Sample(np.pad(sample.image, [*margins, (0, 0)], "symmetric"), boxes=sample.boxes, names=sample.names)
        side = max(2 * self._crop, 256) if self._crop else max(sample.size)
        allowed = max(_MAX_PATCHES // len(self._frames), 1)
        for centre in focus_points(rng, sample, min(-(-math.prod(sample.size) // side**2), allowed)):
            patch = _crop_round(sample, centre, side)
            pictures = np.split(patch.image, np.cumsum(list(self._IMAGES.values()))[:-1], axis=-1)
            files = {name: io.BytesIO(encode(picture)) for name, picture in zip(self._IMAGES, pictures, strict=True)}
            yield files | {"focus": focus_points(rng, patch, _FOCUS_POINTS), "frame": self._frames[number].name}


class CadDomain(_Domain):
    """Renders of the parts."""


class RealDomain(_Domain):
    """The camera's photos."""


class PairedDomain(_Domain):
    """Renders, each with the photo of the same scene and with its regions."""

    _IMAGES: Mapping[str, int] = {"image": 3, "real": 3, "instances": 1, "kinds": 1}

    def __init__(
        self, pairs: Sequence[Pair], regions: Regions, instances: int, key: str, crop: int, data_dir: Path
    ) -> None:
        """Where a frame has more than `instances` regions, some share a number."""
        self._pairs, self._regions, self._instances = pairs, regions, instances
        super().__init__([photo for _, photo in pairs], key, crop, data_dir)

    def _load(self, number: int) -> Sample:
        render, photo = self._pairs[number][0], self._pairs[number][1].load()
        image, regions = self._regions.of_pair(render, photo)
        instances = np.where(regions[..., 0], (regions[..., 0] - 1) % (self._instances - 1) + 1, 0)
        labelled = render if render.names and not self._regions.real_palette else photo
        layers = np.dstack([image, photo.image, instances, regions[..., 1]]).astype(np.uint8)
        return Sample(layers, boxes=labelled.boxes, names=labelled.names)


def prepare(builder: _Domain) -> Path:
    """Builds the records, unless they exist, and returns their folder."""
    tfds.disable_progress_bar()
    with contextlib.redirect_stdout(None):  # it prints that it is downloading, though it is not
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return Path(builder.data_dir)


def open_records(folder: Path) -> Any:
    """For random access."""
    return tfds.builder_from_directory(folder.resolve()).as_data_source("train")


def focus_points(rng: np.random.Generator, sample: Sample, count: int) -> np.ndarray:
    """(count, 2) points, mostly on the parts, or where there is detail if no parts are labelled."""
    points: np.ndarray
    if len(sample.boxes):
        boxes = sample.boxes[rng.integers(len(sample.boxes), size=count)]
        points = rng.uniform(boxes[:, :2], boxes[:, 2:])
    else:
        small = Sample(np.ascontiguousarray(sample.image[..., :3])).zoomed(0.25).image.astype(np.float32)
        detail = np.square(small - cv2.blur(small, (3, 3))).sum(axis=2).astype(float)
        detail = np.maximum(detail - 4 * np.median(detail), 1e-9)  # sensor noise is everywhere, and is not detail
        rows, columns = np.unravel_index(rng.choice(detail.size, count, p=detail.ravel() / detail.sum()), detail.shape)
        points = 4 * np.column_stack([columns, rows]) + 2.0
    anywhere = rng.uniform(0, sample.size, (count, 2))
    return np.where(rng.random((count, 1)) < _ANYWHERE, anywhere, points).astype(np.int32)


def _crop_round(sample: Sample, centre: np.ndarray, side: int) -> Sample:
    """The square nearest to `centre` that lies in the image."""
    left, top = np.clip(centre - side // 2, 0, np.maximum(np.subtract(sample.size, side), 0))
    return sample.crop(left, top, side, side)
