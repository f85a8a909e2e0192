"""`run`: every stage in turn, from CAD files and photos to a detector and its report.

It goes in rounds. Each prepares the photos, renders to match them and trains the detector further. The detector then
pre-labels the photos for the next round; the first has no boxes but the user's own. The last round also translates.
"""

import contextlib
import logging
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from ..data import folders
from ..data.cad import cad_key, read_cad
from ..data.dataset import Dataset, read_dataset
from ..data.errors import InputError, Problem
from ..data.folders import PathLike
from ..data.rendering.bodies import prepare_parts, typical_diameter
from ..data.rendering.stage import check_settings, render
from ..detection_bridge.prelabelling import Calibration, prelabel
from ..detection_bridge.pretrained import weights_key
from ..detection_bridge.training import detect, read_test_set, score
from ..detection_bridge.yolo_process import require_ultralytics, start_worker
from .recipes import load_config
from .report import write_report
from .translator_stages import check_batch, identity_of, train, translate

_OUTPUTS = ("detector.pt", "dataset/data.yaml", "report.html", "results.json")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Inputs:
    """What the user gave, read and checked."""

    cad: PathLike | None
    source: Dataset | None
    diameters: dict[str, float]  # by class
    photos: Dataset
    test: Dataset | None
    problems: tuple[Problem, ...]
    key: str


def run(
    *,
    real: PathLike,
    workdir: PathLike,
    cad: PathLike | None = None,
    source: PathLike | None = None,
    test: PathLike | None = None,
    images: PathLike | None = None,
    config: ConfigDict | str = "default",
    notice: str = "",
) -> dict[str, Any]:
    """Leaves `detector.pt`, `dataset/`, `report.html` and `results.json` in `workdir`, and returns the results.

    Called again, it repeats only the stages that are unfinished or whose inputs changed. `source` gives labelled
    renders in place of `cad`. `test` photos are only ever scored. `images` has the pictures if `real` or `test` has
    labels alone. `notice` is shown at the top of the report.
    """
    config, workdir, given = load_config(config), Path(workdir), [cad, source, real, test, images]
    folders.check_output(workdir, "run", given)
    inputs = _read_inputs(cad, source, real, test, images, config)
    require_ultralytics()
    key = folders.key_of(inputs.key, config.to_dict(), weights_key(config.detector.weights), notice)
    with folders.work_folder(workdir, "run", given) as stamp:
        if stamp.get("finished") != key or not all((workdir / name).exists() for name in _OUTPUTS):
            folders.check_replaceable(workdir / "dataset", "dataset")
            check_batch(config)
            with start_worker() as worker:
                worker.call("check", settings=config.detector.train.to_dict())
            folders.write_stamp(workdir, "run")
            results = _Chain(config, inputs, workdir).run() | {"notice": notice}
            write_report(workdir, results, inputs.photos)
            folders.write_json(workdir / "results.json", results)
            folders.write_stamp(workdir, "run", finished=key)
    return folders.read_json(workdir / "results.json")


def _read_inputs(
    cad: PathLike | None,
    source: PathLike | None,
    real: PathLike,
    test: PathLike | None,
    images: PathLike | None,
    config: ConfigDict,
) -> _Inputs:
    settings, renders = config.render, None
    check_settings(settings.count, (settings.size,) * 2, settings.look, settings.part_px, settings.elevation)
    if cad and not source:
        catalogue = read_cad(cad, settings.units).checked()
        diameters = {name: round(typical_diameter(bodies), 3) for name, bodies in prepare_parts(catalogue).items()}
        problems, key = catalogue.problems, cad_key(cad)
    elif source and not cad:
        renders = read_dataset(source).labelled()
        diameters, problems, key = dict.fromkeys(renders.classes, 1.0), renders.problems, renders.key
    else:
        raise InputError("Give either --cad, the parts' CAD files, or --source, labelled renders of them.")
    photos = read_dataset(real, images).checked().with_classes(list(diameters), for_training=True)
    held_out = read_test_set(test, list(diameters), [photos, *filter(None, [renders])], images) if test else None
    problems += photos.problems + (held_out.problems if held_out else ())
    for problem in problems:
        log.warning("%s", problem)
    key = folders.key_of(key, photos.key, held_out and held_out.key, len(problems))
    return _Inputs(cad, renders, diameters, photos, held_out, problems, key)


class _Chain:
    def __init__(self, config: ConfigDict, inputs: _Inputs, workdir: Path) -> None:
        self.config, self.inputs, self.workdir = config, inputs, workdir
        self.seconds_file = workdir / ".seconds.json"
        self.seconds: dict[str, float] = folders.read_json(self.seconds_file) if self.seconds_file.exists() else {}

    def run(self) -> dict[str, Any]:
        config, inputs = self.config, self.inputs
        others = [arm for arm, uses in config.arms.items() if uses and arm != config.chosen] if inputs.test else []
        detectors: dict[str, Path | None] = dict.fromkeys([config.chosen, *others])
        calibration = (
            Calibration.for_range(config.render.part_px, inputs.diameters) if inputs.cad else Calibration(1, (0, 0))
        )
        trainings = []
        for number in range(1, config.rounds + 1):
            log.info("Round %d of %d", number, config.rounds)
            folder, is_last = self.workdir / f"round-{number}", number == config.rounds
            calibration = self._prepare_photos(folder, detectors[config.chosen], calibration)
            renders = self._render(folder, number, calibration)
            sources = {"renders": renders, "translated": renders}
            if any(frame.names for frame in read_dataset(folder / "photos").frames):
                sources["photos"] = folder / "photos"
            if is_last:
                translator, gate = self._translate(folder, renders)
                sources["translated"] = folder / "translated"
            updates = config.detector.updates if is_last else config.scout.updates
            detectors = self._train_arms(folder, sources, detectors, updates, calibration.zoom if inputs.cad else None)
            trainings.append(folders.read_json(folder / f"detector-{config.chosen}" / "results.json"))
        self._publish(folder / f"detector-{config.chosen}")
        with self._stage("score"):
            arms = {
                self._name(arm): score(model, inputs.test) for arm, model in detectors.items() if inputs.test and model
            }
        return {
            "chosen": config.chosen,
            "arms": arms,
            "seconds": self.seconds,
            "trained_on": {self._name(arm): [use for use in config.arms[arm] if use in sources] for arm in detectors},
            "classes": list(inputs.diameters),
            "photos": {"given": len(inputs.photos.frames), "used": len(read_dataset(folder / "photos").frames)},
            "test_photos": len(inputs.test.frames) if inputs.test else 0,
            "calibration": calibration._asdict(),
            "gate": {"kept": gate["kept"], "rejected": len(gate["rejected"])},
            "started_from": trainings[0]["started_from"],
            "detector_rounds": [{name: training[name] for name in ("updates", "losses")} for training in trainings],
            "folders": {name: self._short(path) for name, path in (sources | {"translator": translator}).items()},
            "problems": list(map(str, inputs.problems)),
        }

    def _name(self, arm: str) -> str:
        """The baseline is known by the look of its renders."""
        return arm if arm != "baseline" else self.config.render.look if self.inputs.cad else "renders"

    def _short(self, path: Path) -> str:
        return str(path.relative_to(self.workdir) if path.is_relative_to(self.workdir) else path.resolve())

    @contextlib.contextmanager
    def _stage(self, name: str, message: str = "") -> Iterator[None]:
        """Adds the time that a stage takes to what it has taken in this work folder before."""
        if message:
            log.info("  %s", message)
        started = time.monotonic()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started, 1)
        folders.write_json(self.seconds_file, self.seconds)

    def _prepare_photos(self, folder: Path, detector: Path | None, assumed: Calibration) -> Calibration:
        scout = self.config.scout
        with self._stage("prelabel", "Pre-labelling the photos" if detector else "Preparing the photos"):
            return prelabel(
                detector,
                self.inputs.photos,
                folder / "photos",
                diameters=self.inputs.diameters,
                assumed=assumed,
                measure=scout.measures_size and bool(self.inputs.cad),
                sure=scout.sure,
                doubtful=scout.doubtful,
            )

    def _render(self, folder: Path, number: int, calibration: Calibration) -> Path:
        if self.inputs.source:
            return self.inputs.source.root
        assert self.inputs.cad
        settings = self.config.render.to_dict() | {
            "part_px": calibration.part_px,
            "seed": 100 * self.config.seed + number,
        }
        with self._stage(
            "render", "Rendering, with a typical part {:.0f} to {:.0f} px long".format(*calibration.part_px)
        ):
            return render(self.inputs.cad, folder / "renders", real=folder / "photos", **settings)

    def _translate(self, folder: Path, renders: Path) -> tuple[Path, dict[str, Any]]:
        with self._stage("train", "Training the translator"):
            identity = identity_of(self.config, read_dataset(renders), read_dataset(folder / "photos"))
            translator = train(
                renders, folder / "photos", folder / f"translator-{folders.key_of(identity)}", self.config
            )
        with self._stage("translate", "Translating, and checking that the labels still fit"):
            return translator, translate(translator, renders, folder / "translated")

    def _train_arms(
        self, folder: Path, sources: dict[str, Path], before: dict[str, Path | None], updates: int, zoom: float | None
    ) -> dict[str, Path | None]:
        """Every arm gets the same updates. Arms that have had the same data so far share one detector."""
        settings = self.config.detector.train.to_dict() | {"seed": self.config.seed}
        trained: dict[Any, Path] = {}
        after: dict[str, Path | None] = {}
        for arm, start in before.items():
            data = tuple(dict.fromkeys(sources[use] for use in self.config.arms[arm] if use in sources))
            if data and (data, start) not in trained:
                out, weights = folder / f"detector-{arm}", str(start or self.config.detector.weights)
                with self._stage("detect", f"Training the {self._name(arm)} detector for {updates} updates"):
                    detect(
                        data,
                        out,
                        settings=settings,
                        updates=updates,
                        weights=weights,
                        zoom=zoom,
                        camera=self.inputs.photos,
                    )
                trained[data, start] = out / "detector.pt"
            after[arm] = trained.get((data, start))
        return after

    def _publish(self, chosen: Path) -> None:
        key = folders.read_stamp(chosen / "dataset")["key"]
        if not folders.is_fresh(self.workdir / "dataset", key):
            with folders.staged(self.workdir / "dataset", "dataset", key) as partial:
                ours_alone = shutil.ignore_patterns(".*", "*.cache")  # Ultralytics' caches hold absolute paths
                shutil.copytree(chosen / "dataset", partial, ignore=ours_alone, dirs_exist_ok=True)
        folders.write_whole(self.workdir / "detector.pt", (chosen / "detector.pt").read_bytes())
