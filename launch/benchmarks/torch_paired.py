"""The paired method in PyTorch, for `torch_steps`. Modules are built in the order in which Flax calls them."""

import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .torch_networks import ResidualBlock, norm_relu

KINDS = 4


def _halved(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)


def _outer(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 7, padding=3, padding_mode="reflect")


def _up(inputs: int, outputs: int) -> list[nn.Module]:
    return norm_relu(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1))


def _hourglass(inputs: int, width: int, downsamplings: int, blocks: int, max_width: int) -> nn.Module:
    widths = [min(width * 2**level, max_width) for level in range(downsamplings + 1)]
    steps = list(itertools.pairwise(widths))
    layers = norm_relu(_outer(inputs, width))
    layers += [layer for a, b in steps for layer in norm_relu(nn.Conv2d(a, b, 3, 2, 1))]
    layers += [ResidualBlock(widths[-1]) for _ in range(blocks)]
    return nn.Sequential(*layers, *(layer for a, b in reversed(steps) for layer in _up(b, a)))


class PairedGenerator(nn.Module):
    """With the local enhancer, and for sides that the strides divide. Instances are pooled without a host loop."""

    def __init__(self, model: Mapping[str, Any]) -> None:
        super().__init__()
        width, narrow, cap = model["width"], model["encoder_width"], model["max_width"]
        self.objects = nn.Sequential(
            _hourglass(3, narrow, model["encoder_downsamplings"], 0, cap), _outer(narrow, KINDS - 1), nn.Tanh()
        )
        self.environment = nn.ModuleList(
            nn.Conv2d(a, b, 3, 2, 1) for a, b in ((3, narrow), (narrow, 2 * narrow), (2 * narrow, 4 * narrow))
        )
        self.environment_code = nn.Linear(4 * narrow, model["environment_features"])
        inputs = 3 + KINDS - 1 + model["environment_features"] + 1
        self.fine = nn.Sequential(
            *norm_relu(_outer(inputs, width // 2)), *norm_relu(nn.Conv2d(width // 2, width, 3, 2, 1))
        )
        self.coarse = _hourglass(inputs, width, model["downsamplings"], model["blocks"], cap)
        blocks = [ResidualBlock(width) for _ in range(model["enhancer_blocks"])]
        self.enhancer = nn.Sequential(*blocks, *_up(width, width // 2), _outer(width // 2, 3), nn.Tanh())

    def forward(self, image: Tensor, noise: Tensor, photo: Tensor, instances: Tensor) -> Tensor:
        features = self.objects(photo)
        members = (instances.flatten(2) == torch.arange(1, 64, device=image.device)[:, None]).to(features.dtype)
        codes = features.flatten(2) @ members.mT / members.sum(2).clamp(min=1)[:, None]
        background = (instances == 0).to(photo.dtype)
        x = photo * background
        for conv in self.environment:
            x, background = F.leaky_relu(conv(x), 0.2), _halved(background)
        environment = self.environment_code((x * background).sum((2, 3)) / (background.sum((2, 3)) + 1)).tanh()
        tiled = environment[..., None, None].expand(-1, -1, *image.shape[2:])
        x = torch.cat([image, (codes @ members).view(features.shape), tiled, noise * 0.1 * noise[..., :1, :1].abs()], 1)
        return self.enhancer(self.fine(x) + self.coarse(_halved(x)))


class MultiScaleDiscriminator(nn.Module):
    def __init__(self, width: int, scales: int) -> None:
        super().__init__()

        def layers() -> nn.ModuleList:
            stages = [nn.Sequential(nn.Conv2d(6, width, 4, 2, 2), nn.LeakyReLU(0.2, inplace=True))]
            for factor, stride in ((1, 2), (2, 2), (4, 1)):
                conv = nn.Conv2d(width * factor, 2 * width * factor, 4, stride, 2)
                stages.append(
                    nn.Sequential(conv, nn.InstanceNorm2d(conv.out_channels), nn.LeakyReLU(0.2, inplace=True))
                )
            return nn.ModuleList([*stages, nn.Conv2d(8 * width, 1, 4, 1, 2)])

        self.scales: Any = nn.ModuleList(layers() for _ in range(scales))

    def forward(self, render: Tensor, photo: Tensor) -> list[list[Tensor]]:
        pair, outputs = torch.cat([render, photo], 1), []
        for layers in self.scales:
            maps = [pair]
            for layer in layers:
                maps.append(layer(maps[-1]))
            outputs.append(maps[1:])
            pair = _halved(pair)
        return outputs


def paired_losses(
    generator: nn.Module, discriminator: nn.Module, batch: Mapping[str, Tensor], weight: float
) -> tuple[Tensor, Tensor]:
    """Three passes of the discriminator, as in pix2pixHD's code. The generator's pass leaves its weights alone."""

    def gan(outputs: list[list[Tensor]], target: float) -> Tensor:
        return torch.stack([(maps[-1].float() - target).square().mean() for maps in outputs]).sum()

    fake = generator(batch["source"], batch["noise"], batch["real"], batch["instances"])
    on_real, on_detached = discriminator(batch["source"], batch["real"]), discriminator(batch["source"], fake.detach())
    discriminator.requires_grad_(False)
    on_fake = discriminator(batch["source"], fake)
    discriminator.requires_grad_(True)
    matching = [
        F.l1_loss(a, b.detach())
        for x, y in zip(on_fake, on_real, strict=True)
        for a, b in zip(x[:-1], y[:-1], strict=True)
    ]
    return gan(on_fake, 1) + weight * torch.stack(matching).sum() / len(on_fake), (
        gan(on_detached, 0) + gan(on_real, 1)
    ) / 2
