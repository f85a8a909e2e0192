"""Muon (Jordan et al., 2024) for the detector's convolutions, with AdamW for its other weights.

Ultralytics' own MuSGD and PyTorch's Muon compute in bfloat16, which most CPUs emulate far too slowly.
"""

import collections
import functools
from typing import Any

import torch

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2  # the size of a typical AdamW update, so that one rate serves both
_MIN_CHANNELS = 16  # the stem and the class outputs are too thin to gain


class Muon(torch.optim.AdamW):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__([group | {"fused": None} for group in groups])

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = collections.defaultdict(list)  # one call for each weight would keep a GPU waiting
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) >= _MIN_CHANNELS:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._update(weights, group)
        super().step()

    def _update(self, weights: list[torch.Tensor], group: dict[str, Any]) -> None:
        nesterov = torch.stack([self._nesterov(weight, group["betas"][0]) for weight in weights]).flatten(2)
        rate = group["lr"] * _ADAM_RMS * max(nesterov.shape[1:]) ** 0.5
        for weight, update in zip(weights, orthogonalised(nesterov), strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=rate)
            weight.grad = None  # AdamW skips it

    def _nesterov(self, weight: torch.Tensor, beta: float) -> torch.Tensor:
        assert weight.grad is not None
        if not (state := self.state[weight]):
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - beta), beta)


def orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """Each of a stack of matrices, with all its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    # Every iteration multiplies by a polynomial of the Gram matrix, so they can all be made on that smaller one.
    gram = matrices.bmm(matrices.mT)
    factors: list[torch.Tensor] = []
    for _ in range(5):
        gram = factors[-1].bmm(gram).bmm(factors[-1]) if factors else gram
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(dim1=1, dim2=2).add_(a)
    return functools.reduce(torch.bmm, [*factors, matrices])
