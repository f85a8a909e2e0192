"""Starting from pretrained weights, and training them gently enough that they are kept."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ...data.errors import InputError

_STAGES = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6"}
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TORCHVISION_EPSILON = 1e-5
_LEAST_SHARED = 0.5


def load_resnet(network: torch.nn.Module, weights: Path) -> None:
    """Puts ImageNet's ResNet-18 in the first layer, adjusted to Ultralytics' inputs in [0, 1] and its batch norm."""
    backbone = network.get_submodule("model.0.m")
    try:
        named = [(*name.partition("."), value) for name, value in safetensors.torch.load_file(weights).items()]
        state = {f"{_STAGES[stage]}.{rest}": value for stage, _, rest, value in named if stage in _STAGES}
        state["0.weight"] /= torch.tensor(_DEVIATION)[:, None, None]
        state["1.running_mean"] += (state["0.weight"] * torch.tensor(_MEAN)[:, None, None]).sum((1, 2, 3))
        backbone.load_state_dict(state)
    except (safetensors.SafetensorError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"{weights} does not hold a ResNet-18 ({type(error).__name__}). Fetch it again.") from error
    for norm in backbone.modules():
        if isinstance(norm, torch.nn.BatchNorm2d) and norm.running_var is not None:
            norm.weight.data *= ((norm.running_var + norm.eps) / (norm.running_var + _TORCHVISION_EPSILON)).sqrt()


def check_same_architecture(network: torch.nn.Module, start: torch.nn.Module) -> None:
    """Ultralytics copies whichever tensors happen to fit, and calls the result pretrained."""
    ours, theirs = network.state_dict(), start.state_dict()
    fitting = sum(value.numel() for name, value in theirs.items() if name in ours and ours[name].shape == value.shape)
    if (share := fitting / sum(value.numel() for value in theirs.values())) < _LEAST_SHARED:
        raise InputError(
            f"Only {share:.0%} of detector.weights fits detector.train.model, so it is of another architecture. "
            "Name its own with --config.detector.train.model, or give other weights."
        )


def slowed(groups: list[dict[str, Any]], pretrained: set[torch.Tensor], factor: float) -> list[dict[str, Any]]:
    """Splits an optimiser's groups, so that the `pretrained` weights get `factor` times the rate."""
    split = [
        group | {"params": [p for p in group["params"] if (p in pretrained) == slow], "lr": group["lr"] * rate}
        for group in groups
        for slow, rate in ((False, 1), (True, factor))
    ]
    return [group for group in split if group["params"]]
