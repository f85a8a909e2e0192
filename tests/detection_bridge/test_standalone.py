"""The export that holds its own scaling and NMS."""

import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from cad2real.data.formats.images import write_image
from cad2real.data.sample import Sample
from cad2real.detection_bridge import export, watch
from cad2real.detection_bridge.yolo.viewing import Scale, whole_strides

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
standalone = pytest.importorskip("cad2real.detection_bridge.yolo.standalone")
DOCS = Path(__file__).parents[2] / "docs" / "deploying.md"


def test_the_lines_in_the_docs_give_watchs_boxes(squares, scene, tmp_path):
    """The frame has thrice the training frames' resolution, and each square has a score of its own."""
    image = scene(("red", 31, 21), ("green", 101, 51), ("red", 61, 61))
    image[21:45, 31:55, 0], image[61:85, 61:85, 0] = 230, 240
    write_image(tmp_path / "frame.png", cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST))
    model = export(squares, tmp_path / "detector.onnx", standalone=True, confidence=0.3)
    (code,) = [block for block in re.findall(r"(?s)```python\n(.*?)```", DOCS.read_text()) if "onnxruntime" in block]
    assert len([line for line in code.splitlines() if line]) <= 10
    alone = f"import sys; sys.modules.update(cad2real=None, torch=None, ultralytics=None)\n{code}"
    printed = subprocess.check_output([sys.executable, "-c", alone], cwd=tmp_path, text=True)
    (wanted,), (reopened,) = (
        watch(squares, tmp_path / "frame.png", confidence=0.3),
        watch(model, tmp_path / "frame.png"),
    )
    assert len(wanted["boxes"]) == 3
    for boxes in ([json.loads(line) for line in printed.splitlines()], reopened["boxes"]):
        for ours, theirs in zip(boxes, wanted["boxes"], strict=True):
            close = {"xyxy": pytest.approx(theirs["xyxy"], abs=0.1), "score": pytest.approx(theirs["score"], abs=1e-3)}
            assert ours == theirs | close


def session_round(body, scale, classes=2, confidence=0.4):
    """The standalone graph round a stand-in network, with the network's input as one more output."""
    network = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {standalone.OPSET}]> '
        f"network (float[1, 3, h, w] images) => (float[1, c, anchors] output0) {{ {body} }}"
    )
    model = standalone.with_scaling_and_nms(network, scale, classes, confidence)
    model.graph.output.append(network.graph.input[0])
    return onnxruntime.InferenceSession(model.SerializeToString())


def constant(candidates):
    values = ", ".join(map(str, np.array(candidates, float).T.ravel()))
    return f"output0 = Constant<value = float[1, 6, {len(candidates)}] {{{values}}}>()"


@pytest.mark.parametrize("size", [(160, 96), (75, 125), (700, 420), (333, 91)])
@pytest.mark.parametrize(
    "scale", [Scale(1.0, (160, 96), 160), Scale(0.37, None, 160), Scale(1.5, (160, 96), 160), Scale(None, None, 128)]
)
def test_the_graph_shows_the_network_what_the_detector_does(scale, size):
    image = np.random.default_rng(0).integers(0, (255, 120, 60), (size[1], size[0], 3), np.uint8)
    shown = session_round(constant([[0] * 6]), scale).run(["images"], {"image": image})[0]
    zoomed = Sample(image).zoomed(scale.zoom_for(size))
    wanted = zoomed.padded(*map(whole_strides, zoomed.size)).image
    np.testing.assert_allclose(shown[0].transpose(1, 2, 0) * 255, wanted, atol=1.01)


def test_nms_keeps_one_box_of_each_class_in_the_frames_pixels():
    candidates = [
        [20, 20, 20, 20, 0.6, 0.5],  # overlaps the next, which scores higher
        [21, 20, 20, 20, 0.9, 0.8],
        [20, 21, 20, 20, 0.1, 0.7],  # another class
        [48, 5, 20, 20, 0.5, 0.0],  # sticks out of the frame
        [5, 40, 4, 4, 0.3, 0.0],  # too faint
    ]
    session = session_round(constant(candidates), Scale(0.5, None, 100))
    boxes, scores, classes, _ = session.run(None, {"image": np.zeros((90, 100, 3), np.uint8)})
    assert boxes.tolist() == [[22, 20, 62, 60], [20, 22, 60, 62], [76, 0, 100, 30]]
    assert (scores.tolist(), classes.tolist()) == (pytest.approx([0.9, 0.7, 0.5]), [0, 1, 0])
    faint = session_round(constant(candidates), Scale(0.5, None, 100), confidence=0.95)
    assert faint.run(["boxes"], {"image": np.zeros((90, 100, 3), np.uint8)})[0].shape == (0, 4)
