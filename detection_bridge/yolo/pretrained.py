"""Ultralytics' COCO weights."""

import http.client
import logging
import urllib.request
from pathlib import Path

import platformdirs

from ...data.errors import InputError
from ...data.folders import file_digest, write_whole
from .architectures import EXTENSIONS

_RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.3.0"
_TIMEOUT_S = 5
log = logging.getLogger(__name__)


def weights_key(choice: str) -> str:
    """Changes when the starting weights do."""
    if choice in ("none", "coco"):
        return choice
    if not Path(choice).is_file():
        raise InputError(f"detector.weights is {choice!r}, which is no file. Give coco, none or a .pt file.")
    return file_digest(Path(choice))


def starting_weights(choice: str, architecture: str) -> Path | None:
    """`choice` is `none`, a file, or `coco`, which is fetched once and becomes `none` where it cannot be."""
    if choice != "coco":
        return None if choice == "none" else Path(choice)
    stem = Path(EXTENSIONS[architecture].parent if architecture in EXTENSIONS else architecture).stem
    anchor_free = "u" if stem.startswith(("yolov3", "yolov5")) else ""
    weights = platformdirs.user_cache_path("cad2real") / f"{stem}{anchor_free}.pt"
    if not weights.exists():
        try:
            with urllib.request.urlopen(f"{_RELEASE}/{weights.name}", timeout=_TIMEOUT_S) as response:
                content = response.read()
            if not content.startswith(b"PK"):
                raise OSError("the reply is not a weights file")  # a proxy's sign-in page, say
            weights.parent.mkdir(parents=True, exist_ok=True)
            write_whole(weights, content)
        except (OSError, http.client.HTTPException):
            log.warning("Pretrained weights could not be fetched to %s: the detector trains from scratch.", weights)
            return None
    return weights
