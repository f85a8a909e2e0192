"""YOLOv3-tiny-3l and YOLOv3-5l, which Ultralytics lacks. Each is one of its networks with finer heads added."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Extension(NamedTuple):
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
