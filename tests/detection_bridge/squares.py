"""Writes detectors with hand-set weights: `squares.py FOLDER`.

`squares.pt` finds red and green squares of 24 px, in frames of 160×96, and finds them at no other scale.
`resnet.pt` is untrained, on a ResNet-18 backbone.
"""

import sys
from pathlib import Path

import torch
from ultralytics.nn.tasks import DetectionModel

SIDE, STRIDE = 24, 2


def squares():
    """A cell's score for a colour rises with the share of the square round it that has that colour."""
    pool = [-1, 1, "nn.AvgPool2d", [SIDE, STRIDE, (SIDE - STRIDE) // 2]]
    model = DetectionModel({"nc": 2, "backbone": [pool], "head": [[[0], 1, "Detect", ["nc"]]]}, verbose=False)
    head = model.requires_grad_(False).model[-1]
    for layer in head.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
            layer.running_var -= layer.eps
            layer.bias += 20  # where SiLU is the identity
            layer.running_mean += 20
        elif isinstance(layer, torch.nn.Conv2d) and layer is not head.dfl.conv:
            torch.nn.init.dirac_(layer.weight, layer.groups)
    boxes, classes = head.cv2[0][-1], head.cv3[0][-1]
    next(layer for layer in head.cv3.modules() if isinstance(layer, torch.nn.BatchNorm2d)).running_mean.zero_()
    boxes.weight.zero_()
    boxes.bias.copy_(30 * (torch.arange(64) % 16 == SIDE // 2 // STRIDE))
    classes.weight[:, :2, 0, 0] = 40 * torch.tensor([[1, -1], [-1, 1]])
    classes.bias.fill_(-34)
    model.names = {0: "red", 1: "green"}
    stamp = {"format": 1, "zoom": 1.0, "frame_side": 160, "white": 0, "frame_size": [160, 96]}
    return {"model": model, "train_args": {"imgsz": 160}, "cad2real": stamp}


def resnet():
    backbone = [[-1, 1, "TorchVision", [512, "resnet18", None, True, 5, True]], [0, 1, "Index", [64, 5]]]
    layout = {"nc": 3, "backbone": backbone, "head": [[[1], 1, "Detect", ["nc"]]]}
    return {"model": DetectionModel(layout, verbose=False), "train_args": {}}


for build in (squares, resnet):
    torch.save(build(), Path(sys.argv[1], f"{build.__name__}.pt"))
