"""The weights that a detector starts from: ImageNet's for the ResNet backbone, COCO's for Ultralytics' networks."""

import http.client
import logging
import urllib.request
from pathlib import Path

import platformdirs

from ...data.errors import InputError
from ...data.folders import file_digest, write_whole
from ...data.hub import NoWeights, weights_file
from .architectures import EXTENSIONS, RESNET, RESNET_WEIGHTS

_RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.3.0"
_TIMEOUT_S = 5
PUBLISHED = ("pretrained", "coco")  # both mean the published weights of the architecture
log = logging.getLogger(__name__)


def weights_key(choice: str) -> str:
    """Changes when the starting weights do."""
    if choice in ("none", *PUBLISHED):
        return choice if choice == "none" else "coco"  # as format 1 names them
    if not Path(choice).is_file():
        raise InputError(f"detector.weights is {choice!r}, which is no file. Give pretrained, none or a .pt file.")
    return file_digest(Path(choice))


def starting_weights(choice: str, architecture: str) -> Path | None:
    """`choice` is `none`, a file, or `pretrained`, which is fetched once and becomes `none` where it cannot be."""
    if choice not in PUBLISHED:
        return None if choice == "none" else Path(choice)
    if architecture == RESNET:
        try:
            return weights_file(RESNET_WEIGHTS)
        except NoWeights as error:
            log.warning("The detector trains from scratch. %s", error)
            return None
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
