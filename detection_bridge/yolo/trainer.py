"""Ultralytics' trainer, made to run for a number of updates whatever the size of the dataset."""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml
from tqdm import tqdm
from ultralytics.cfg import get_cfg
from ultralytics.data.build import InfiniteDataLoader
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.models.yolo.segment import SegmentationTrainer
from ultralytics.nn.tasks import yaml_model_load
from ultralytics.utils import RANK
from ultralytics.utils.torch_utils import unwrap_model

from ...data.errors import InputError
from ...data.folders import write_whole
from ...data.processes import end_with_parent
from ...translation.errors import TrainingError
from .architectures import EXTENSIONS, RESNET, RESNET_LAYERS, RESNET_STEM, extended
from .fine_tuning import check_same_architecture, load_resnet, slowed
from .loss import DetectorLoss, add_ignore_regions
from .masks import MaskLoss, add_polygons, with_mask_head
from .muon import Muon
from .process import UPDATES_PER_EPOCH
from .safe_loading import read_checkpoint

STATE, _EARLIER_STATE = "state.pt", "earlier-state.pt"
_NEW_BRANCHES = re.compile(r"\.(cv3|cv4|proto)\.")
_THREADS = torch.get_num_threads()
_MIN_BATCH_PER_GPU = 4  # batch norm sees one GPU's share alone


class _Options(NamedTuple):
    """What Ultralytics' settings have no place for. Each GPU's process inherits it in the environment."""

    epoch_length: int
    backbone: str  # a safetensors file, or nothing
    fine_tuning: float
    softmax_weight: float
    bfloat16: bool

    @classmethod
    def read(cls) -> "_Options":
        return cls(*json.loads(os.environ["CAD2REAL_TRAINER"]))

    def write(self) -> None:
        os.environ["CAD2REAL_TRAINER"] = json.dumps(self)


class _FixedEpochs(InfiniteDataLoader):
    """Its epochs are all as long, and each goes on through the data where the last one stopped."""

    length = UPDATES_PER_EPOCH

    def __len__(self) -> int:
        return self.length


class Trainer(DetectionTrainer):
    wrap_loss = DetectorLoss

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Any:
        network = super().get_model(cfg, weights, verbose)
        if weights:
            check_same_architecture(network, weights)
        elif backbone := _Options.read().backbone:
            load_resnet(network, Path(backbone))
        return network

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> Any:
        dataset = super().build_dataset(img_path, mode, batch)
        if mode == "train":
            add_ignore_regions(dataset, Path(img_path).parent)
        return dataset

    def get_dataloader(self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train") -> Any:
        loader = super().get_dataloader(dataset_path, batch_size, rank, mode)
        if mode == "train":
            loader.__class__ = _FixedEpochs
            loader.length = _Options.read().epoch_length
        return loader

    def build_optimizer(self, model: torch.nn.Module, name: str, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        if name != "Muon":
            return super().build_optimizer(model, name, *args, **kwargs)
        options, named = _Options.read(), unwrap_model(model).named_parameters()
        # The ResNet's neck is ours to train. Of any other network, all is kept but the branches for classes and masks.
        resnet = unwrap_model(model).yaml["backbone"] == RESNET_LAYERS["backbone"]
        pretrained = {p for n, p in named if (n.startswith("model.0.") if resnet else not _NEW_BRANCHES.search(n))}
        groups = super().build_optimizer(model, "AdamW", *args, **kwargs).param_groups
        return Muon(groups if options.fine_tuning == 1 else slowed(groups, pretrained, options.fine_tuning))

    def _model_train(self) -> None:
        """Ultralytics misses a frozen batch norm that is named by itself."""
        super()._model_train()
        for name, module in self.model.named_modules():
            if f"{name}.".endswith(tuple(self.freeze_layer_names)):
                module.eval()

    def _setup_train(self) -> None:
        super()._setup_train()
        if RANK >= 0:  # each GPU's process has a session of its own
            end_with_parent()
        self.train_loader.generator.manual_seed(self.args.seed + 1000 * self.start_epoch + RANK + 1)
        network = unwrap_model(self.model)
        criterion = getattr(network, "criterion", None) or network.init_criterion()
        network.criterion = self.wrap_loss(criterion, _Options.read().softmax_weight)
        suit_a_cpu(self.model)
        if self.device.type == "cpu" and _Options.read().bfloat16:
            self.model.predict = _in_bfloat16(self.model.predict)
        length = len(self.train_loader)
        self._progress = tqdm(
            desc=f"Training the detector on {self.device}",
            initial=self.start_epoch * length,
            total=self.epochs * length,
            unit="update",
            disable=RANK > 0,
        )

    def _build_train_pipeline(self) -> None:
        """Out of memory, Ultralytics builds it again with half the batch, which would halve the training."""
        if getattr(self, "_oom_retries", 0):
            raise torch.OutOfMemoryError
        super()._build_train_pipeline()

    def optimizer_step(self) -> None:
        super().optimizer_step()
        self._progress.update()

    def save_model(self) -> bool:
        """Ultralytics overwrites its checkpoint in place, so a whole one is kept apart from it."""
        super().save_model()
        state = self.save_dir.parent / STATE
        if state.exists():
            write_whole(state.with_name(_EARLIER_STATE), state.read_bytes())
        write_whole(state, self.last.read_bytes())
        for copy in (self.last, self.best):
            copy.unlink(missing_ok=True)
        return True

    def _handle_nan_recovery(self, epoch: int) -> bool:
        if not self.loss.isfinite():
            raise TrainingError("The detector diverged, and nothing was saved. Lower --config.detector.train.lr0.")
        return False

    def validate(self) -> tuple[dict[str, float], float]:
        """Nothing is chosen by a score on synthetic images, so none is computed."""
        return {}, 0.0

    def final_eval(self) -> None:
        self._progress.close()


class MaskTrainer(Trainer, SegmentationTrainer):
    """Adds a mask head to the detector. Its dataset is the same, with masks beside the tiles that have them."""

    wrap_loss = MaskLoss

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Any:
        return super().get_model(with_mask_head(cfg), weights, verbose)

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> Any:
        self.args.task = "detect"  # or label files without polygons are refused
        dataset = super().build_dataset(img_path, mode, batch)
        self.args.task, self.args.overlap_mask = "segment", False
        if mode == "train":
            add_polygons(dataset, Path(img_path).parent)
            dataset.use_segments = True
            dataset.transforms = dataset.build_transforms(self.args)
        return dataset


def suit_a_cpu(network: torch.nn.Module) -> None:
    """Ultralytics leaves a core idle, and keeps for GPUs a layout from which a CPU gains a sixth."""
    if not torch.cuda.is_available():
        network.to(memory_format=torch.channels_last)
        torch.set_num_threads(_THREADS)


def _in_bfloat16(predict: Callable[..., Any]) -> Callable[..., Any]:
    """Ultralytics mixes precisions on GPUs alone."""

    def mixed(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            return predict(*args, **kwargs)

    return mixed


def plainly_named(weights: Path | str) -> str:
    """A temporary copy. Ultralytics drops apostrophes from a path, and then looks for the missing file online."""
    return str(
        shutil.copyfile(
            weights,
            Path(
                tempfile.mkdtemp(dir=os.environ["YOLO_CONFIG_DIR"]),
                "weights.onnx" if Path(weights).suffix == ".onnx" else "weights.pt",
            ),
        )
    )


def architecture(name: str) -> str:
    """What Ultralytics takes as `model`: the name itself, or a temporary file for one of our own networks."""
    if name not in (RESNET, *EXTENSIONS):
        return name
    path = Path(os.environ["YOLO_CONFIG_DIR"], name)
    layers = RESNET_LAYERS if name == RESNET else extended(yaml_model_load(EXTENSIONS[name].parent), EXTENSIONS[name])
    path.write_text(yaml.safe_dump(layers))
    return str(path)


def _epochs_done(folder: Path) -> int:
    """A torn state gives way to the one before it."""
    while (folder / STATE).exists():
        try:
            return read_checkpoint(folder / STATE)["epoch"] + 1
        except InputError:
            (folder / STATE).replace(folder / "damaged-state.pt")
            if (folder / _EARLIER_STATE).exists():
                (folder / _EARLIER_STATE).replace(folder / STATE)
    return 0


def check(settings: dict[str, Any], outlines: bool = False) -> None:
    if (model := Path(settings["model"])).suffix == ".pt":
        raise InputError(
            f"detector.train.model is {model}, but must name an architecture, such as {model.stem}.yaml. That starts "
            "from its published weights; to start from a file, add --config.detector.weights=FILE."
        )
    try:
        get_cfg(overrides=settings)
        layers = yaml_model_load(architecture(settings["model"]))
    except (SyntaxError, TypeError, ValueError, FileNotFoundError) as error:
        raise InputError(f"Ultralytics refuses the detector's settings: {str(error).splitlines()[0]}") from error
    if (head := layers["head"][-1][2]) not in ("Detect", "v10Detect"):
        raise InputError(
            f"{model} ends in {head}, but must be a detector of upright boxes. Name one of those; "
            "--config.detector.outlines=True adds masks to it."
        )
    if outlines and (head != "Detect" or layers.get("end2end")):
        raise InputError(f"{model} needs no NMS, and cannot outline parts. Name another detector.train.model.")
    _gpus(settings)


def _gpus(settings: dict[str, Any]) -> list[str]:
    """The ones that the user names, or else all. The driver may count a GPU that PyTorch cannot use."""
    usable = list(map(str, range(torch.cuda.device_count() if torch.cuda.is_available() else 0)))
    if (given := settings.get("device")) in (None, "", "cuda"):
        return usable
    if not set(named := re.findall(r"\d+", str(given))) <= set(usable) or not (named or given == "cpu"):
        raise InputError(f"detector.train.device is {given!r}, but must be cpu or among the GPUs in use: {usable}.")
    return named


def train(settings: dict[str, Any], updates: int, data: Path, folder: Path) -> None:
    """Trains in `folder`, or goes on from the state there. `settings` adds three arguments of `detect`."""
    settings, start = dict(settings), settings["pretrained"]
    fine_tuning, resnet = settings.pop("fine_tuning"), settings["model"] == RESNET
    trainer, softmax_weight = MaskTrainer if settings.pop("outlines") else Trainer, settings.pop("softmax_weight")
    backbone = start if start and resnet and not zipfile.is_zipfile(start) else ""
    if start and resnet and fine_tuning < 1:
        settings.setdefault("freeze", list(RESNET_STEM))
    epochs, gpus, batch = math.ceil(updates / UPDATES_PER_EPOCH), _gpus(settings), settings["batch"]
    if len(gpus) > 1:
        batch = max(math.ceil(batch / len(gpus)), _MIN_BATCH_PER_GPU) * len(gpus)
    has_bfloat16 = torch.cuda.is_bf16_supported(False) if gpus else torch.cpu._is_avx512_bf16_supported()
    bfloat16 = has_bfloat16 and settings.get("amp") not in (False, "fp32")
    _Options(math.ceil(updates / epochs), backbone, fine_tuning if start else 1, softmax_weight, bfloat16).write()
    overrides = settings | {
        "model": architecture(settings["model"]),
        "data": str(data),
        "save_dir": str(folder / "ultralytics"),
        "epochs": epochs,
        "batch": batch,
        "nbs": batch,  # one update a batch
        "close_mosaic": min(settings.get("close_mosaic", 0), epochs // 2),
        "device": ",".join(gpus) or "cpu",
        "amp": "bf16" if gpus and bfloat16 else False,
        "pretrained": plainly_named(start) if start and not backbone else False,
        "patience": 0,
        "val": False,
        "plots": False,
    }
    if (done := _epochs_done(folder)) >= epochs:
        return
    if done:
        overrides["resume"] = plainly_named(folder / STATE)
    else:
        shutil.rmtree(folder / "ultralytics", ignore_errors=True)
    for cache in data.parent.glob("*.cache"):  # it may be torn
        cache.unlink()
    try:
        trainer(overrides=overrides).train()
    except torch.OutOfMemoryError as error:
        raise InputError("The detector ran out of GPU memory. Lower --config.detector.train.batch.") from error
    except subprocess.CalledProcessError as error:
        raise TrainingError(
            "A GPU's process failed; see above. If memory ran out, lower the detector's batch."
        ) from error
