"""The same training steps in PyTorch, written as a PyTorch user would. They exist to be timed against."""

import contextlib
import copy
import random
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .torch_networks import Refiner, cycle_generator, patch_discriminator, texture_discriminator
from .torch_paired import MultiScaleDiscriminator, PairedGenerator, paired_losses

_OTHER = {"real": "source", "source": "real"}


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Separable 11-point Gaussian windows, as in pytorch-msssim."""
    a, b = (a.float() + 1) / 2, (b.float() + 1) / 2
    window = torch.softmax(-((torch.arange(11, device=a.device) - 5) ** 2) / (2 * 1.5**2), 0).expand(15, 1, 1, 11)
    with torch.autocast(a.device.type, enabled=False):
        moments = F.conv2d(F.conv2d(torch.cat([a, b, a * a, b * b, a * b], 1), window, groups=15), window.mT, groups=15)
    mean_a, mean_b, aa, bb, ab = moments.chunk(5, 1)
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    return (luminance * (2 * (ab - mean_a * mean_b) + 0.03**2) / (aa + bb - mean_a**2 - mean_b**2 + 0.03**2)).mean()


class Baseline:
    """`tuned` adds fused Adam and, where the hardware has it, bfloat16. On a GPU, `compiled` adds CUDA graphs."""

    def __init__(
        self,
        config: Mapping[str, Any],
        device: str = "cpu",
        tuned: bool = False,
        channels_last: bool = False,
        compiled: bool = False,
    ) -> None:
        self.config, self.model, self.device = config, config["model"], device
        self.is_cycle, width = config["method"] == "cycle", self.model["discriminator_width"]
        if self.is_cycle:
            self.generators = nn.ModuleDict({k: cycle_generator(self.model) for k in _OTHER})
            self.discriminators = nn.ModuleDict({k: patch_discriminator(width) for k in _OTHER})
        elif config["method"] == "paired":
            self.generators = nn.ModuleDict({"real": PairedGenerator(self.model)})
            self.discriminators = nn.ModuleDict({"real": MultiScaleDiscriminator(width, self.model["discriminators"])})
        else:
            self.generators = nn.ModuleDict({"real": Refiner(self.model)})
            self.discriminators = nn.ModuleDict({"real": texture_discriminator(width)})
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.bfloat16 = tuned and _has_bfloat16(device)
        self.optimisers = []
        for networks in (self.generators, self.discriminators):
            networks.to(device, memory_format=self.layout)  # type: ignore[call-overload]
            adam = torch.optim.Adam(networks.parameters(), config["learning_rate"], (0.5, 0.999), fused=tuned or None)
            self.optimisers.append(adam)
        self.average = copy.deepcopy(self.generators["real"]) if config["average_decay"] else None
        self.pools: dict[str, list[Tensor]] = {k: [] for k in self.generators}
        if compiled:
            for network in (*self.generators.values(), *self.discriminators.values()):
                network.compile(dynamic=False, mode="reduce-overhead" if device == "cuda" else None)

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16)

    def to_input(self, images: Tensor) -> Tensor:
        """NHWC uint8 to what the networks take."""
        return (images.to(self.device).permute(0, 3, 1, 2) / 127.5 - 1).contiguous(memory_format=self.layout)

    def _gan(self, domain: str, images: Tensor, real: bool) -> Tensor:
        logits = self.discriminators[domain](images).float()
        loss = F.binary_cross_entropy_with_logits if self.model.get("gan_loss") == "log" else F.mse_loss
        return loss(logits, torch.full_like(logits, float(real)))

    def generator_loss(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        g, model = self.generators, self.model
        if not self.is_cycle:
            fake = g["real"](batch["source"], batch["noise"])
            anchor = F.avg_pool2d(fake - batch["source"], 4).abs().mean() + F.l1_loss(fake, batch["source"]) / 4
            return self._gan("real", fake, True) + model["anchor_weight"] * anchor, {"real": fake}
        fakes, terms = {k: g[k](batch[_OTHER[k]]) for k in _OTHER}, []
        for k in _OTHER:
            cycled = g[k](fakes[_OTHER[k]])
            terms += [self._gan(k, fakes[k], True), model["cycle_weight"] * F.l1_loss(cycled, batch[k])]
            if model["identity_weight"]:
                terms.append(model["identity_weight"] * F.l1_loss(g[k](batch[k]), batch[k]))
            if model["ssim_weight"]:
                terms.append(model["ssim_weight"] * (1 - ssim(cycled, batch[k])))
        return torch.stack(terms).sum(), fakes

    def discriminator_loss(self, batch: Mapping[str, Tensor], fakes: Mapping[str, Tensor]) -> Tensor:
        return (
            torch.stack([self._gan(k, batch[k], True) + self._gan(k, fakes[k].detach(), False) for k in fakes]).sum()
            / 2
        )

    def step(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        torch.compiler.cudagraph_mark_step_begin()
        generator_adam, discriminator_adam = self.optimisers
        if self.config["method"] == "paired":
            with self.autocast():
                losses = paired_losses(
                    self.generators["real"], self.discriminators["real"], batch, self.model["matching_weight"]
                )
            for optimiser, loss in zip(self.optimisers, losses, strict=True):
                _descend(optimiser, loss)
            return losses[0].detach(), losses[1].detach()
        self.discriminators.requires_grad_(False)
        with self.autocast():
            generator_loss, fakes = self.generator_loss(batch)
        _descend(generator_adam, generator_loss)
        if self.average:
            with torch.no_grad():
                for mean, weight in zip(self.average.parameters(), self.generators["real"].parameters(), strict=True):
                    mean.lerp_(weight, 1 - self.config["average_decay"])
        self.discriminators.requires_grad_(True)
        with self.autocast():
            discriminator_loss = self.discriminator_loss(batch, {k: self._pooled(k, fakes[k].detach()) for k in fakes})
        _descend(discriminator_adam, discriminator_loss)
        return generator_loss.detach(), discriminator_loss.detach()

    def _pooled(self, domain: str, fakes: Tensor) -> Tensor:
        pool, size, shown = self.pools[domain], self.config["pool_size"], list(fakes)
        for index, fake in enumerate(fakes if size else ()):
            if len(pool) < size:
                pool.append(fake.clone())  # a CUDA graph writes over its outputs
            elif (slot := random.randrange(2 * size)) < size:
                shown[index], pool[slot] = pool[slot], fake.clone()
        return torch.stack(shown).contiguous(memory_format=self.layout) if size else fakes

    @torch.no_grad()
    def translate(self, images: Tensor) -> Tensor:
        with self.autocast():
            translated = self.generators["real"](self.to_input(images)).float()
        return ((translated + 1) * 127.5).round().byte().permute(0, 2, 3, 1).contiguous().cpu()


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
