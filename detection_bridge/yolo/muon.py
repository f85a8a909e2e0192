"""Muon (Jordan et al., 2024) for the detector's convolutions, with AdamW for its other weights.

Ultralytics' own MuSGD and PyTorch's Muon compute in bfloat16, which most CPUs emulate far too slowly.
"""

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
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) >= _MIN_CHANNELS:
                    self._update(weight, group)
                    weight.grad = None  # AdamW skips it
        super().step()

    def _update(self, weight: torch.Tensor, group: dict[str, Any]) -> None:
        assert weight.grad is not None
        state, beta = self.state[weight], group["betas"][0]
        if not state:
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
        nesterov = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - beta), beta).flatten(1)
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        rate = group["lr"] * _ADAM_RMS * max(nesterov.shape) ** 0.5
        weight.sub_(orthogonalised(nesterov).reshape(weight.shape), alpha=rate)


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with all its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    # Every iteration multiplies by a polynomial of the Gram matrix, so they can all be made on that smaller one.
    gram = matrix @ matrix.T
    factors: list[torch.Tensor] = []
    for _ in range(5):
        gram = factors[-1] @ gram @ factors[-1] if factors else gram
        factors.append(torch.addmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal().add_(a)
    return functools.reduce(torch.matmul, [*factors, matrix])
