"""Opens checkpoints in the child process without running any code that is pickled in them."""

import os
import pickle
import tempfile
from pathlib import Path
from typing import Any

import torch
from torchvision.models import resnet
from ultralytics.nn.tasks import torch_safe_load
from ultralytics.utils import SAFE_LOAD

from ...data.errors import InputError


def allow_only_layers() -> None:
    """Adds ResNet's blocks to the layers that Ultralytics' safe loading knows."""
    assert SAFE_LOAD, "`start_worker` sets it"
    torch.serialization.add_safe_globals([resnet.BasicBlock, resnet.Bottleneck])
    # Each GPU's process would not know those blocks. It opens only files that this process has opened safely.
    del os.environ["ULTRALYTICS_SAFE_LOAD"]


def read_checkpoint(path: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=os.environ["YOLO_CONFIG_DIR"]) as folder:
        link = Path(folder, "weights.pt")  # Ultralytics insists on the suffix, and drops apostrophes from a path
        link.symlink_to(path.resolve())
        try:
            return torch_safe_load(str(link), safe_only=True)[0]
        except Exception as error:
            raise refusal(path, error) from error


def refusal(path: Path, error: Exception) -> InputError:
    """Why a file did not load, for the user."""
    with path.open("rb") as file:
        is_checkpoint = file.read(2).startswith((b"PK", pickle.PROTO))
    if is_checkpoint and isinstance(error.__cause__, pickle.UnpicklingError):
        return InputError(
            f"{path} is refused: it holds pickled objects other than known layers and their weights, which could run "
            "code. Give a detector.pt that cad2real or Ultralytics wrote, or an ONNX export of this one."
        )
    return InputError(f"{path} is not a YOLO detector ({type(error).__name__}). Give a detector.pt, or its export.")
