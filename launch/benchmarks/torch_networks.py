"""The unpaired networks in PyTorch. Images are NCHW in [−1, 1].

Modules are built in the order in which Flax calls them, which lets tests copy weights.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_POWER_ITERATIONS = 5


class DenseBlock(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.thin = nn.ModuleList(nn.Conv2d(width + i * growth, growth, 3, padding=1) for i in range(4))
        self.last = nn.Conv2d(width + 4 * growth, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for conv in self.thin:
            features.append(F.leaky_relu(conv(torch.cat(features, 1)), 0.2, inplace=True))
        return x + 0.2 * self.last(torch.cat(features, 1))


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(width, width, 3, padding=1, padding_mode="reflect") for _ in range(2))
        self.body = nn.Sequential(*norm_relu(first), second, nn.InstanceNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


def norm_relu(conv: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [conv, nn.InstanceNorm2d(conv.out_channels), nn.ReLU(inplace=True)]


def cycle_generator(model: Mapping[str, Any]) -> nn.Module:
    width = model["width"]
    layers = norm_relu(nn.Conv2d(3, width, 7, padding=3, padding_mode="reflect"))
    for factor in (1, 2):
        layers += norm_relu(nn.Conv2d(width * factor, 2 * width * factor, 3, 2, 1))
    if model["dense"]:
        layers += [DenseBlock(4 * width, model["growth"]) for _ in range(model["dense_blocks"])]
    else:
        layers += [ResidualBlock(4 * width) for _ in range(model["residual_blocks"])]
    for factor in (2, 1):
        layers += norm_relu(nn.ConvTranspose2d(2 * width * factor, width * factor, 3, 2, 1, output_padding=1))
    return nn.Sequential(*layers, nn.Conv2d(width, 3, 7, padding=3, padding_mode="reflect"), nn.Tanh())


def patch_discriminator(width: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
    for factor, stride in ((1, 2), (2, 2), (4, 1)):
        conv = nn.Conv2d(width * factor, 2 * width * factor, 4, stride, 1)
        layers += [conv, nn.InstanceNorm2d(conv.out_channels), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 4, 1, 1))


def _edge_padded(x: Tensor) -> Tensor:
    if not torch.compiler.is_compiling():
        return F.pad(x, (1, 1, 1, 1), "replicate")
    x = torch.cat([x[..., :1], x, x[..., -1:]], 3)  # the compiler gets the layout of `pad`'s gradient wrong
    return torch.cat([x[:, :, :1], x, x[:, :, -1:]], 2)


class EdgePaddedConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(_edge_padded(x))


class Refiner(nn.Module):
    def __init__(self, model: Mapping[str, Any]) -> None:
        super().__init__()
        width = model["width"]
        self.body = nn.Sequential(
            nn.PixelUnshuffle(2),
            EdgePaddedConv(16, width, 3),
            nn.LeakyReLU(0.2, inplace=True),
            *(DenseBlock(width, model["growth"]) for _ in range(model["dense_blocks"])),
            EdgePaddedConv(width, 12, 3),
            nn.PixelShuffle(2),
        )

    def forward(self, image: Tensor, noise: Tensor) -> Tensor:
        return image + _blurred(self.body(torch.cat([image, noise], 1)))


def _blurred(x: Tensor) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(_edge_padded(x), 2, 1), 2, 1)


class MagnifiedDetail(nn.Module):
    def forward(self, image: Tensor) -> Tensor:
        return image + 6 * (image - _blurred(image))


class SpectralConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        matrix = self.weight.flatten(1)
        with torch.no_grad():
            gram, vector = matrix @ matrix.T, matrix.new_ones(len(matrix))
            for _ in range(_POWER_ITERATIONS):
                vector = F.normalize(gram @ vector, dim=0)
        return F.conv2d(x, self.weight / (vector @ matrix).norm(), self.bias, self.stride, self.padding)


def texture_discriminator(width: int) -> nn.Module:
    layers: list[nn.Module] = [MagnifiedDetail()]
    for inputs, outputs in ((3, width), (width, 2 * width), (2 * width, 4 * width)):
        layers += [SpectralConv(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(4 * width, 1, 3, padding=1))
