"""The `detect` stage: labelled folders to a trained detector and its scores."""

import csv
import logging
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ...data.dataset import Dataset, as_dataset
from ...data.errors import InputError
from ...data.folders import (
    PathLike,
    file_digest,
    is_fresh,
    key_of,
    read_json,
    staged,
    work_folder,
    write_json,
    write_whole,
)
from ...data.instances import Instances
from ...data.leaks import shared_photos
from ...data.names import distinct_classes
from ...translation.signals import stop_requests
from ..confidence import FAINTEST
from ..evaluation import evaluate
from .architectures import RESNET, RESNET_WEIGHTS
from .dataset import masks_key, write_tiled_dataset, zoom_to_fit
from .pretrained import PUBLISHED, starting_weights, weights_key
from .process import UPDATES_PER_EPOCH, open_detector, require_ultralytics, start_worker

log = logging.getLogger(__name__)


def detect(
    train: Sequence[PathLike | Dataset],
    workdir: PathLike,
    *,
    settings: Mapping[str, Any],
    updates: int = 0,
    epochs: int = 0,
    updates_per_class: int = 0,
    weights: str = "pretrained",
    fine_tuning: float = 0.25,
    softmax_weight: float = 0.0,
    outlines: bool = False,
    test: PathLike | None = None,
    images: PathLike | None = None,
    camera: Dataset | None = None,
    zoom: float | None = None,
    shares: Sequence[float] = (),
) -> dict[str, Any]:
    """Leaves `detector.pt`, `dataset/` and `results.json` in `workdir`, and returns the results. It resumes.

    Args:
        settings: arguments of Ultralytics' `train`. `imgsz` is the side of the tiles that images are cut into, and
            an epoch is 50 updates.
        updates: the length of training. If it is 0, `epochs` over the tiles or `updates_per_class` gives it.
        weights: what to start from: `pretrained`, `none` or a file.
        fine_tuning: the share of the learning rate that Muon gives the weights that it starts from.
        softmax_weight: that of a cross-entropy over each part's classes, beside Ultralytics' loss for each class.
        outlines: whether the detector also gives masks. It learns them from the images that have some.
        images: the pictures of any folder that has labels alone.
        camera: frames like those that the detector will be shown; by default the last of `train`.
        zoom: the scale that the training images have already, where the camera's is 1. Without it they are at the
            camera's scale, and are shrunk here if their parts do not fit a tile.
        shares: for each of `train`, the share of the batches that it gets. Those with 0 divide the rest.
    """
    require_ultralytics()
    workdir, started = Path(workdir), time.monotonic()
    if updates < 0 or not max(updates, epochs, updates_per_class) > 0:
        raise InputError(f"detector.updates is {updates}, but must be at least 1.")
    sources = [as_dataset(data, images).labelled() for data in train]
    classes = distinct_classes(name for source in sources for name in source.classes)
    sources = [source.with_classes(classes) for source in sources]
    held_out = read_test_set(test, classes, sources, images) if test else None
    camera, shrink = camera or sources[-1], 1.0 if zoom else zoom_to_fit(sources, settings["imgsz"])
    side = round(statistics.median(max(frame.size) for frame in camera.frames))
    sizes = {tuple(sorted(frame.size, reverse=True)) for frame in camera.frames}
    viewing: dict[str, Any] = {"zoom": zoom or shrink, "frame_side": side, "white": camera.white}
    frame_size: dict[str, Any] = {"frame_size": list(*sizes) if len(sizes) == 1 else None}
    masks = [masks_key(sources)] if outlines else []
    data_key = key_of([source.key for source in sources], settings["imgsz"], shrink, *filter(any, [shares, masks]))
    model, start = workdir / "detector.pt", weights_key(weights)

    with work_folder(workdir, "detector", inputs=[*(source.root for source in sources), test, images]):
        if not is_fresh(workdir / "dataset", data_key):
            with staged(workdir / "dataset", "dataset", data_key) as partial:
                write_tiled_dataset(partial, sources, classes, settings["imgsz"], shrink, shares, outlines)
        tiles = len((workdir / "dataset/train.txt").read_text().splitlines())
        updates = updates or math.ceil(epochs * tiles / settings.get("batch", 16)) or updates_per_class * len(classes)
        if epochs:  # then the warm-up is counted in those too, and not in ours
            settings = {
                **settings,
                "warmup_epochs": settings.get("warmup_epochs", 3) * updates / epochs / UPDATES_PER_EPOCH,
            }
        # Each set of inputs trains in a folder of its own, so that no training is ever thrown away.
        in_effect: list[Any] = [fine_tuning] if start != "none" and settings.get("optimizer") == "Muon" else []
        in_effect += [{"softmax": softmax_weight}] if softmax_weight else []
        training = workdir / f"training-{key_of(data_key, dict(settings), updates, start, viewing, *in_effect)}"
        if not (training / model.name).exists():
            ours = {"fine_tuning": fine_tuning, "softmax_weight": softmax_weight, "outlines": outlines}
            _train(training.resolve(), settings, updates, weights, ours, viewing | frame_size)
        put_detector(training / model.name, model)
        results = {
            "chosen": "detector",
            "arms": {"detector": evaluate(find_all(model, held_out), held_out.frames)} if held_out else {},
            "seconds": {"detect": round(time.monotonic() - started, 1)},
            "updates": updates,
            "started_from": read_json(training / "start.json"),
            "settings": _used(training, settings),
            "losses": _losses(training),
            "problems": [str(p) for dataset in (*sources, *filter(None, [held_out])) for p in dataset.problems],
        }
        write_json(workdir / "results.json", results)
    return results


def put_detector(trained: Path, out: Path, earlier: Path | None = None) -> None:
    """Copies a detector to `out`, and the one that it replaces to `earlier`. It overwrites no only copy."""
    if out.exists() and (digest := file_digest(out)) != file_digest(trained):
        if earlier:
            put_detector(out, earlier)
        if not any(file_digest(copy) == digest for copy in out.parent.glob("**/training-*/detector.pt")):
            kept = out.replace(out.with_name(f"detector-{digest[:8]}.pt"))
            log.warning("%s is not one that a training folder here holds. It is kept as %s.", out, kept.name)
    write_whole(out, trained.read_bytes())


def _train(
    folder: Path,
    settings: Mapping[str, Any],
    updates: int,
    weights: str,
    ours: Mapping[str, Any],
    viewing: Mapping[str, Any],
) -> None:
    """`ours` are the settings that Ultralytics does not know."""
    folder.mkdir(exist_ok=True)
    with start_worker() as worker:
        worker.call("check", settings=dict(settings), outlines=ours["outlines"])
        start = starting_weights(weights, settings["model"])
        if (folder / "state.pt").exists():
            log.info("Resuming the detector's training.")
        else:
            write_json(folder / "start.json", _name_of(start, weights, settings["model"]))
        arguments = {**settings, **ours, "pretrained": str(start.resolve()) if start else False}
        data = folder.parent / "dataset/data.yaml"
        with stop_requests() as stop:
            worker.call(
                "train",
                _once_saved(folder / "state.pt", stop),
                settings=arguments,
                updates=updates,
                data=data,
                folder=folder,
            )
        worker.call("publish", folder=folder, out=folder / "detector.pt", viewing=viewing)


def _name_of(start: Path | None, choice: str, architecture: str) -> str:
    return "scratch" if not start else RESNET_WEIGHTS if architecture == RESNET and choice in PUBLISHED else start.name


def _once_saved(state: Path, stop: list[int]) -> Callable[[], bool]:
    """A test that holds once the state has been saved after a request to stop, or at a second request."""
    asked: list[int] = []

    def may_end() -> bool:
        if stop and not asked:
            log.info("Stopping once this epoch is saved. Ask again to stop at once.")
            asked.append(time.time_ns())
        return len(stop) > 1 or (bool(asked) and state.exists() and state.stat().st_ctime_ns >= asked[0])

    return may_end


def _used(training: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as Ultralytics itself recorded them."""
    recorded = yaml.safe_load((training / "ultralytics" / "args.yaml").read_bytes())
    return {name: recorded.get(name) for name in settings if name != "model"}


def _losses(training: Path) -> dict[str, list[float]]:
    """The mean of each training loss in each epoch."""
    with (training / "ultralytics" / "results.csv").open() as file:
        rows = {row["epoch"]: row for row in csv.DictReader(file) if row["train/cls_loss"]}.values()
    return {name: [float(row[f"train/{name}_loss"]) for row in rows] for name in ("box", "cls")}


def read_test_set(
    folder: PathLike | Dataset, classes: Sequence[str], seen: Sequence[Dataset], images: PathLike | None
) -> Dataset:
    """Labelled photos to score on. None of them may be among those `seen` in training."""
    test = as_dataset(folder, images).labelled().with_classes(classes).labelled()
    if shared := shared_photos(test.frames, [frame for source in seen for frame in source.frames]):
        raise InputError(
            f"{len(shared)} of the test photos are training photos too: {shared[0][0].path} is "
            f"{shared[0][1].path}. A score on them would mean nothing, so remove them from one side."
        )
    return test.with_white(max(source.white for source in seen))


def find_all(model: PathLike, test: Dataset) -> list[Instances]:
    with open_detector(model) as detector:
        return [detector(frame.load().image, FAINTEST) for frame in test.frames]
