"""Inception's weights, and the features that FID and KID compare."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from PIL import Image
from tqdm import tqdm

from ...data.errors import InputError
from ...data.frames import Frame
from ...data.processes import read_ahead

BACKBONE = "timm/inception_v3.tv_in1k"
_FILE = "model.safetensors"
_BATCH = 4
_TIMEOUT_S = 5


class NoBackbone(InputError):
    """The weights are neither here nor to be had."""


def features_of(frames: Sequence[Frame], given: Path | None, download: bool) -> np.ndarray:
    """(frames, 2048). Each image is resized whole, bicubic."""
    from ...translation.backbones.inception import SIDE

    def load(frame: Frame) -> np.ndarray:
        return np.asarray(Image.fromarray(frame.load().image).resize((SIDE, SIDE), Image.Resampling.BICUBIC))

    network, images, features = _network(_weights(given, download)), read_ahead(load, frames), []
    for start in tqdm(range(0, len(frames), _BATCH), desc="Inception", unit_scale=_BATCH, unit="image", leave=False):
        batch = [next(images) for _ in frames[start : start + _BATCH]]
        features.append(np.asarray(network(np.resize(batch, (_BATCH, SIDE, SIDE, 3))))[: len(batch)])
    return np.concatenate(features)


@functools.cache
def _network(weights: Path) -> Callable[[np.ndarray], Any]:
    from safetensors import SafetensorError

    from ...translation.backbones.inception import load_inception

    try:
        return load_inception(weights)
    except (SafetensorError, KeyError, OSError) as error:
        raise NoBackbone(f"{weights} does not hold the weights of {BACKBONE} ({error}). Fetch them again.") from None


def _weights(given: Path | None, download: bool) -> Path:
    import huggingface_hub

    if given:
        return given / _FILE if given.is_dir() else given
    by_hand = platformdirs.user_cache_path("cad2real") / BACKBONE.partition("/")[2] / _FILE
    if by_hand.exists():
        return by_hand
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(BACKBONE, _FILE), str):
        return Path(cached)
    advice = (
        f"FID and KID need Inception's weights, which are not here. Fetch https://huggingface.co/{BACKBONE}/resolve/"
        f"main/{_FILE} on any machine, and put it at {by_hand} or name it with --backbone."
    )
    if not download:
        raise NoBackbone(advice)
    try:
        return Path(huggingface_hub.hf_hub_download(BACKBONE, _FILE, etag_timeout=_TIMEOUT_S))
    except Exception as error:  # the hub, its HTTP client and a proxy each fail in ways of their own
        raise NoBackbone(advice) from error
