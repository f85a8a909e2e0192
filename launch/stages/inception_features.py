"""Inception's weights, and the features that FID and KID compare."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from ...data.frames import Frame
from ...data.hub import NoWeights, weights_file
from ...data.processes import read_ahead

BACKBONE = "timm/inception_v3.tv_in1k"
_BATCH = 4


def features_of(frames: Sequence[Frame], given: Path | None, download: bool) -> np.ndarray:
    """(frames, 2048). Each image is resized whole, bicubic."""
    from ...translation.backbones.inception import SIDE

    def load(frame: Frame) -> np.ndarray:
        return np.asarray(Image.fromarray(frame.load().image).resize((SIDE, SIDE), Image.Resampling.BICUBIC))

    network, images, features = _network(weights_file(given or BACKBONE, download)), read_ahead(load, frames), []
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
        raise NoWeights(f"{weights} does not hold the weights of {BACKBONE} ({error}). Fetch them again.") from None
