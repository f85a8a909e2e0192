"""The networks that Ultralytics lacks, written with its own modules so that their files are ordinary models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

RESNET = "yolov8-resnet18.yaml"
RESNET_WEIGHTS = "timm/resnet18.a1_in1k"
RESNET_STEM = ("0.m.0", "0.m.1", "0.m.4")  # its layers down to stride 4, as Ultralytics' `freeze` names them
# ResNet-18 without its last stage, which holds three quarters of the weights, under a narrow YOLOv8 neck and head.
RESNET_LAYERS: dict[str, Any] = {
    "nc": 80,
    "backbone": [
        [-1, 1, "TorchVision", [256, "resnet18", None, True, 3, True]],
        [0, 1, "Index", [128, 6]],
        [0, 1, "Index", [256, 7]],
        [-1, 1, "Conv", [128, 3, 2]],
        [-1, 1, "SPPF", [128, 5]],
    ],
    "head": [
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 2], 1, "Concat", [1]],
        [-1, 1, "C2f", [128]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 1], 1, "Concat", [1]],
        [-1, 1, "C2f", [64]],
        [[10, 7, 4], 1, "Detect", ["nc"]],
    ],
}


class Extension(NamedTuple):
    """One of Ultralytics' networks, with finer heads added."""

    parent: str
    heads: Sequence[tuple[int, int, int]]  # for each: the backbone layer that it joins, its width, its bottlenecks


EXTENSIONS = {
    "yolov3-tiny-3l.yaml": Extension("yolov3-tiny.yaml", [(6, 128, 0)]),  # stride 8
    "yolov3-5l.yaml": Extension("yolov3.yaml", [(4, 256, 3), (2, 128, 3)]),  # strides 4 and 2
}


def extended(parent: dict[str, Any], extension: Extension) -> dict[str, Any]:
    """The parent's layers keep their numbers, so its pretrained weights still fit."""
    *layers, (outputs, *detect) = parent["head"]
    for joined, width, bottlenecks in extension.heads:
        layers += [[-1, 1, "Conv", [width // 2, 1, 1]], [-1, 1, "nn.Upsample", [None, 2, "nearest"]]]
        layers.append([[-1, joined], 1, "Concat", [1]])
        layers += [[-1, 1, "Bottleneck", [width, False]] for _ in range(bottlenecks)] or [
            [-1, 1, "Conv", [width, 3, 1]]
        ]
        outputs = [len(parent["backbone"]) + len(layers) - 1, *outputs]
    return {name: value for name, value in parent.items() if name != "yaml_file"} | {
        "head": [*layers, [outputs, *detect]]
    }
