"""`run`: every stage in turn, from CAD files and photos to a detector and its report.

It goes in rounds. Each prepares the photos, renders to match them and trains the detector further. The detector then
pre-labels the photos for the next round; the first has no boxes but the user's own. The last round also translates.
"""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset
from ...data.errors import InputError
from ...data.folders import PathLike
from ...data.rendering.bodies import is_safe_to_mirror
from ...detection_bridge.evaluation import evaluate, interval, resampled_map50
from ...detection_bridge.self_training.suggestions import suggest
from ...detection_bridge.yolo.pretrained import weights_key
from ...detection_bridge.yolo.process import require_ultralytics, start_worker
from ...detection_bridge.yolo.training import detect, find_all
from ..recipes import detector_options, load_config, may_download
from ..reports.run_report import write_report
from ..runtime import training_devices
from ..stages.inception_features import NoBackbone
from ..stages.scoring import ON_SETS, score
from .inputs import Inputs, read_inputs
from .rounds import Clock, Round

_OUTPUTS = ("detector.pt", "dataset/data.yaml", "report.html", "results.json")
_SUGGESTED = 10
_SAFE_SHARE = 0.5
log = logging.getLogger(__name__)


class Source(NamedTuple):
    images: Dataset
    share: float = 0.0  # of the detector's batches; those with 0 divide the rest


Sources = dict[str, list[Source]]  # by the name that arms use


def run(
    *,
    real: PathLike | Dataset,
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
    config, workdir = load_config(config), Path(workdir)
    given = [cad, source, real.root if isinstance(real, Dataset) else real, test, images]
    folders.check_output(workdir, "run", given)
    inputs = read_inputs(cad, source, real, test, images, config)
    require_ultralytics()
    key = folders.key_of(inputs.key, config.to_dict(), weights_key(config.detector.weights), notice)
    with folders.work_folder(workdir, "run", given) as stamp:
        if stamp.get("finished") != key or not all((workdir / name).exists() for name in _OUTPUTS):
            folders.check_replaceable(workdir / "dataset", "dataset")
            check_config(config)
            folders.write_stamp(workdir, "run")
            results = _Chain(config, inputs, workdir).run() | {"notice": notice}
            write_report(workdir, results, inputs.photos)
            folders.write_json(workdir / "results.json", results)
            folders.write_stamp(workdir, "run", finished=key)
    return folders.read_json(workdir / "results.json")


def check_config(config: ConfigDict) -> None:
    """What would stop a later stage, asked before any work is done."""
    if (
        config.method == "paired"
        and config.paired.label_maps
        and any("composited" in uses for uses in config.arms.values())
    ):
        raise InputError("Label maps give no pairs to composite with. Use `train` and `translate`, or other arms.")
    training_devices(config)
    with start_worker() as worker:
        worker.call("check", settings=config.detector.train.to_dict())


def train_detector(data: Round, sources: Sequence[Source], out: Path, **changes: Any) -> Path:
    """At the round's scale. `changes` are arguments of `detect`."""
    options, parts = detector_options(data.config) | changes, data.inputs.parts
    if data.config.detector.mirror and parts and is_safe_to_mirror(parts):
        options["settings"]["fliplr"] = 0.5
    datasets, shares = zip(*sources, strict=True)
    zoom = data.calibration.zoom if data.chooses_scale else None
    with data.clock.stage("detect", f"Training {out.name}"):
        detect(datasets, out, zoom=zoom, camera=data.inputs.photos, shares=shares, **options)
    return out / "detector.pt"


def _worth(photos: Dataset) -> int:
    """Their number, in which those of no parts count for no more than the others."""
    return min(len(photos.frames), 2 * sum(bool(frame.names) for frame in photos.frames))


class _Chain:
    def __init__(self, config: ConfigDict, inputs: Inputs, workdir: Path) -> None:
        self.config, self.inputs, self.workdir, self.clock = config, inputs, workdir, Clock(workdir / ".seconds.json")

    def run(self) -> dict[str, Any]:
        config, inputs = self.config, self.inputs
        others = [arm for arm, uses in config.arms.items() if uses and arm != config.chosen] if inputs.test else []
        detectors: dict[str, Path | None] = dict.fromkeys([config.chosen, *others])
        data, trainings = None, []
        for number in range(1, config.rounds + 1):
            log.info("Round %d of %d", number, config.rounds)
            folder = self.workdir / f"round-{number}"
            data = Round(config, inputs, folder, self.clock, data, detectors[config.chosen])
            sources = self._sources(data)
            if data.is_last:
                translator = data.translator(config)
                translated = data.translate(translator, "translated")
                sources["translated"] = [Source(translated)]
                if any("composited" in config.arms[arm] for arm in detectors):
                    sources["composited"] = [Source(data.composite(translated, "composited"))]
            detectors = self._train_arms(
                data, sources, detectors, (config.detector if data.is_last else config.scout).updates
            )
            trainings.append(folders.read_json(folder / f"detector-{config.chosen}" / "results.json"))
        assert data
        self._publish(folder / f"detector-{config.chosen}")
        gate = folders.read_json(translated.root / "gate.json")
        places = {name: parts[0].images.root for name, parts in sources.items()} | {"translator": translator}
        return {
            "chosen": config.chosen,
            **self._accuracy({self._name(arm): model for arm, model in detectors.items() if model}),
            "image_scores": self._image_scores(data, translated),
            "label_next": self._suggestions()[:_SUGGESTED],
            "seconds": self.clock.seconds,
            "trained_on": {self._name(arm): [use for use in config.arms[arm] if use in sources] for arm in detectors},
            "classes": list(inputs.diameters),
            "photos": {
                "given": len(inputs.photos.frames),
                "used": len(data.photos.frames),
                "model_labelled": len(data.prelabelled.frames),
            },
            "test_photos": len(inputs.test.frames) if inputs.test else 0,
            "calibration": data.calibration._asdict() | {"elevation": data.elevation},
            "gate": {"kept": gate["kept"], "rejected": len(gate["rejected"])},
            "started_from": trainings[0]["started_from"],
            "detector_rounds": [{name: training[name] for name in ("updates", "losses")} for training in trainings],
            "folders": {name: self._short(path) for name, path in places.items()},
            "problems": list(map(str, inputs.problems)),
        }

    def _name(self, arm: str) -> str:
        """The baseline is known by the look of its renders."""
        return arm if arm != "baseline" else self.config.render.look if self.inputs.cad else "renders"

    def _short(self, path: Path) -> str:
        return str(path.relative_to(self.workdir) if path.is_relative_to(self.workdir) else path.resolve())

    def _sources(self, data: Round) -> Sources:
        """Until there are translations, the renders stand in for them."""
        shares, renders = self.config.shares, [Source(data.renders)]
        labelled, guessed, own = [], data.prelabelled, 0.0
        if worth := _worth(data.labelled):
            own = min(shares.each_labelled * worth, shares.labelled)
            labelled = [Source(data.labelled, own)]
        else:  # the user's photos of no parts, if any, join the others
            names = {frame.name for frame in (*guessed.frames, *data.labelled.frames)}
            guessed = data.photos.where(lambda frame: frame.name in names)
        theirs = min(shares.each_labelled * _worth(guessed), shares.prelabelled) * (1 - own)
        photos = labelled + ([Source(guessed, theirs)] if _worth(guessed) else [])
        if data.is_last and data.chooses_scale and not (data.trusted or photos):
            # The photos may show no parts, and then their clutter must not be all that the detector knows.
            renders.append(Source(data.first.renders, _SAFE_SHARE))
        sources = {"renders": renders, "translated": renders, "labelled": labelled, "photos": photos}
        return {name: parts for name, parts in sources.items() if parts}

    def _train_arms(
        self, data: Round, sources: Sources, before: Mapping[str, Path | None], updates: int
    ) -> dict[str, Path | None]:
        """Every arm gets the updates of the first. Arms that have had the same data so far share one detector."""
        trained: dict[Any, Path] = {}
        after: dict[str, Path | None] = dict.fromkeys(before)
        for arm, start in before.items():
            by_key = {source.images.key: source for use in self.config.arms[arm] for source in sources.get(use, ())}
            if not by_key:
                continue
            if (*by_key, start) not in trained:
                out, weights = data.folder / f"detector-{arm}", str(start or self.config.detector.weights)
                trained[*by_key, start] = train_detector(
                    data, list(by_key.values()), out, weights=weights, updates=updates
                )
                updates = folders.read_json(out / "results.json")["updates"]
            after[arm] = trained[*by_key, start]
        return after

    def _accuracy(self, detectors: Mapping[str, Path]) -> dict[str, Any]:
        """Each arm's scores, and the chosen arm's gain over each other one, with its interval."""
        if not (test := self.inputs.test):
            return {"arms": {}, "gains": {}}
        with self.clock.stage("score"):
            found = {arm: find_all(model, test) for arm, model in detectors.items()}
        arms = {arm: evaluate(detections, test.frames) for arm, detections in found.items()}
        chosen, *others = arms
        ours = resampled_map50(found[chosen], test.frames)
        gains = {
            arm: {
                "map50": arms[chosen]["map50"] - arms[arm]["map50"],
                "interval": interval(ours - resampled_map50(found[arm], test.frames)),
            }
            for arm in others
        }
        return {"arms": arms, "gains": gains}

    def _image_scores(self, data: Round, translated: Dataset) -> dict[str, Any]:
        """FID and KID against the photos."""
        count, download = self.config.scored_images, may_download(self.config)
        sets, photos = {"renders": data.renders, "translated": translated}, self.inputs.photos.thinned(count)
        if min(len(photos.frames), len(translated.frames)) < 2:
            return {}
        try:
            with self.clock.stage("score"):
                return {
                    name: score(s.thinned(count), photos, metrics=ON_SETS, download=download)
                    for name, s in sets.items()
                }
        except NoBackbone as error:
            log.info("  Going on without FID and KID. %s", error)
            return {}

    def _suggestions(self) -> list[str]:
        scout, out = self.config.scout, self.workdir / "prelabels"
        try:
            with self.clock.stage("prelabel"):
                return suggest(self.workdir / "detector.pt", self.inputs.photos, out, scout.sure, scout.doubtful)
        except InputError as error:  # somebody has corrected the earlier ones where they lay
            log.warning("%s", error)
            return []

    def _publish(self, chosen: Path) -> None:
        key = folders.read_stamp(chosen / "dataset")["key"]
        if not folders.is_fresh(self.workdir / "dataset", key):
            with folders.staged(self.workdir / "dataset", "dataset", key) as partial:
                ours_alone = shutil.ignore_patterns(".*", "*.cache")  # Ultralytics' caches hold absolute paths
                shutil.copytree(chosen / "dataset", partial, ignore=ours_alone, dirs_exist_ok=True)
        folders.write_whole(self.workdir / "detector.pt", (chosen / "detector.pt").read_bytes())
