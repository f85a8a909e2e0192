"""Tells a pre-label that nobody has touched, whatever tool and format it has been through.

A labelling tool keeps the boxes and drops all else. So the hundredths of a pixel in each edge hold a checksum of all
the photo's boxes, which no longer fits once one is moved, renamed, added or deleted.
"""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from ...names import name_key

_STEP, _STEPS = 0.02, 20  # CVAT keeps two decimals, and the sum stays under half a pixel
_INWARDS = np.array([1, 1, -1, -1])  # so that no tool clips a box at the image's edge


def marked(names: Sequence[str], boxes: np.ndarray) -> np.ndarray:
    """The (n, 4) boxes, each edge rounded to a pixel and then moved by up to 0.4."""
    whole = boxes.round().astype(int)
    content = sorted(zip(map(name_key, names), whole.tolist(), strict=True))
    digest = hashlib.sha256(json.dumps(content).encode()).digest()
    return whole + _INWARDS * _STEP * (1 + np.array(list(digest[:4])) % _STEPS)


def is_marked(names: Sequence[str], boxes: np.ndarray) -> bool:
    return bool(len(boxes) and abs(marked(names, boxes) - boxes).max() < _STEP / 2)
