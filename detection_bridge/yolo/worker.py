"""The child process that `process` starts. Only it, and what it imports, may import Ultralytics."""

import ast
import io
import json
import os
import pickle
import queue
import signal
import sys
import threading
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import ultralytics

from ...data.errors import InputError
from ...data.folders import write_whole
from ...data.processes import keep_freed_memory
from ...data.sample import Sample
from ...translation.errors import TrainingError
from . import trainer as yolo_trainer
from .architectures import RESNET
from .masks import LazyMasks
from .outlines import Outline, outline_of
from .safe_loading import allow_only_layers, read_checkpoint, refusal
from .viewing import MAX_DETECTIONS, NMS_IOU, STRIDE, Scale, whole_strides

FORMAT = 1


class Session:
    def load(self, model: Path) -> tuple[list[str], dict[str, Any], int, str, bool]:
        """Returns the classes, our stamp if any, the network's `imgsz`, its device, and whether it has masks."""
        try:
            side = self._load_onnx(model) if model.suffix.lower() == ".onnx" else self._load_checkpoint(model)
            self.predict(np.zeros((STRIDE, STRIDE, 3), np.uint8), 0.5, 1.0)  # the first call sets the network up
        except Exception as error:
            raise refusal(model, error) from error
        if isinstance(network := self._yolo.predictor.model, torch.nn.Module):
            yolo_trainer.suit_a_cpu(network)
        if self._stamp.get("format", FORMAT) > FORMAT:
            raise InputError(f"{model} was written by a newer cad2real. Upgrade to open it.")
        device = self._yolo.predictor.device
        device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
        return (
            list(self._yolo.names.values()),
            self._stamp,
            int(np.max(side)),
            device_name,
            self._yolo.task == "segment",
        )

    def _load_checkpoint(self, model: Path) -> int | list[int]:
        self._yolo = ultralytics.YOLO(yolo_trainer.plainly_named(model), task="detect")
        self._stamp = self._yolo.ckpt.get("cad2real", {})
        return self._yolo.overrides.get("imgsz", 640)

    def _load_onnx(self, model: Path) -> int | list[int]:
        import onnx

        from .standalone import bare_network

        network, copy = bare_network(onnx.load(model)), Path(os.environ["YOLO_CONFIG_DIR"], "network.onnx")
        facts = {entry.key: entry.value for entry in network.metadata_props}
        onnx.save(network, copy)
        self._yolo = ultralytics.YOLO(copy, task="segment" if facts.get("task") == "segment" else "detect")
        self._stamp = json.loads(facts.get("cad2real", "{}"))
        return ast.literal_eval(facts.get("imgsz", "640"))

    def predict(self, image: np.ndarray, confidence: float, zoom: float) -> tuple[np.ndarray, ...]:
        whole = Sample(image)
        zoomed = whole.zoomed(zoom)
        width, height = map(whole_strides, zoomed.size)
        bgr = np.ascontiguousarray(zoomed.padded(width, height).image[..., ::-1])
        options: dict[str, Any] = {"conf": confidence, "iou": NMS_IOU, "max_det": MAX_DETECTIONS, "verbose": False}
        options["predictor"] = LazyMasks if self._yolo.task == "segment" else None
        results: Any = self._yolo.predict(bgr, imgsz=(height, width), **options)
        found, unzoom = results[0].boxes.cpu().numpy(), np.divide(whole.size, zoomed.size)
        boxes = (found.xyxy * np.tile(unzoom, 2)).clip(0, whole.size * 2)
        self._latest = results[0], boxes, unzoom * (width, height)
        return boxes, found.cls.astype(int), found.conf

    def outlines(self, count: int) -> list[Outline]:
        """Of the first `count` boxes of the latest prediction."""
        result, boxes, extent = self._latest
        cell = extent / result.prototypes.shape[:0:-1]
        logits = (torch.tensordot(row, result.prototypes, 1).cpu().numpy() for row in result.coefficients[:count])
        return [outline_of(grid, cell, box) for grid, box in zip(logits, boxes, strict=False)]

    def start_tracking(self, confidence: float) -> None:
        from .tracking import Tracker

        self._tracker = Tracker(confidence)

    def track(self, boxes: np.ndarray, scores: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, set[int]]:
        return self._tracker.update(boxes, scores, shift)

    def export(self, scale: Scale | None, confidence: float) -> bytes:
        """With a `scale`, the graph also scales the frame and runs NMS at `confidence`."""
        import onnx

        from .standalone import OPSET, with_scaling_and_nms

        # Tracing is quick on a small frame; the stored size is then put back for a plain `yolo predict`.
        side, names = int(np.max(self._yolo.overrides.get("imgsz", 640))), list(self._yolo.names.values())
        options = {"dynamic": True, "simplify": False, "imgsz": 2 * STRIDE, "device": "cpu", "opset": OPSET}
        model = onnx.load(self._yolo.export(format="onnx", **options))
        facts = {entry.key: entry.value for entry in model.metadata_props}
        if scale and (facts.get("end2end") == "True" or self._yolo.task == "segment"):
            raise InputError(
                "A detector that outlines parts, or needs no NMS, has no standalone form. Leave out --standalone."
            )
        if scale:
            model = with_scaling_and_nms(model, scale, len(names), confidence)
        ours = {"cad2real": json.dumps(self._stamp | {"confidence": confidence}), "classes": json.dumps(names)}
        onnx.helper.set_model_props(model, facts | ours | {"imgsz": str([side, side])})
        return model.SerializeToString()

    def check(self, settings: dict[str, Any], outlines: bool) -> None:
        yolo_trainer.check(settings, outlines)

    def train(self, settings: dict[str, Any], updates: int, data: Path, folder: Path) -> None:
        start = settings.get("pretrained")
        if start and (settings.get("model") != RESNET or zipfile.is_zipfile(start)):  # else it is read as safetensors
            read_checkpoint(Path(start))  # refused here, under its own name and before any GPU's process opens it
        yolo_trainer.train(settings, updates, data, folder)

    def publish(self, folder: Path, out: Path, viewing: dict[str, Any]) -> None:
        """Saves the last weights alone. Their `imgsz` makes a plain `yolo predict` keep the parts' scale too."""
        state = read_checkpoint(folder / yolo_trainer.STATE)
        model = state["ema"].requires_grad_(False)
        here = ("data", "model", "name", "pretrained", "project", "resume", "save_dir")
        model.args = {key: value for key, value in state["train_args"].items() if key not in here}
        model.args["imgsz"] = whole_strides(viewing["frame_side"] * viewing["zoom"])
        kept = {key: state[key] for key in ("date", "version", "license", "docs")}
        stamp, content = {"format": FORMAT, **viewing}, io.BytesIO()
        torch.save(kept | {"model": model, "epoch": -1, "train_args": model.args, "cad2real": stamp}, content)
        write_whole(out, content.getvalue())


def _listen(requests: queue.Queue[Any]) -> None:
    """Ends this process and its own children as soon as the parent is gone."""
    try:
        with os.fdopen(os.dup(0), "rb") as pipe:  # a forked loader closes sys.stdin, so that must not be held
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    keep_freed_memory()
    allow_only_layers()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler signals every process, but the parent says when to end
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the replies
    services = ("sync", "hub", "clearml", "comet", "dvc", "mlflow", "neptune", "raytune", "tensorboard", "wandb")
    ultralytics.settings.update({name: False for name in services if name in ultralytics.settings})
    session, requests = Session(), queue.Queue[Any]()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        method, arguments = requests.get()
        try:
            reply = getattr(session, method)(**arguments)
        except (InputError, TrainingError, OSError) as error:
            reply = error
        sys.stdout.flush()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
