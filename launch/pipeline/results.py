"""`results.json` of a run: what was trained, how well it does, and what to label next."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...data import folders
from ...data.dataset import Dataset
from ...data.errors import InputError
from ...data.frames import Frame
from ...data.hub import NoWeights
from ...data.instances import Instances
from ...detection_bridge.evaluation import evaluate, interval, resampled_map50
from ...detection_bridge.self_training.agreement import agreement
from ...detection_bridge.self_training.suggestions import suggest
from ...detection_bridge.yolo.process import open_detector
from ...detection_bridge.yolo.training import find_all
from ..recipes import may_download
from ..reports.evaluation_report import Assessment
from ..stages.evaluating import assess
from ..stages.scoring import ON_SETS, score
from .arms import Trained
from .stages import Stages
from .teaching import Taught

_SUGGESTED = 10
_FAINTEST = 0.1
log = logging.getLogger(__name__)


def assessment_of(stages: Stages, model: Path) -> Assessment | None:
    if not stages.inputs.test:
        return None
    with stages.clock.stage("score"), open_detector(model) as detector:
        return assess(detector, stages.inputs.test)


def results_of(
    stages: Stages, trained: Trained, taught: Taught | None, assessment: Assessment | None, workdir: Path
) -> dict[str, Any]:
    config, inputs = stages.config, stages.inputs
    data = {name: parts[0].images for name, parts in trained.sources.items() if parts}
    names = {arm: _name(stages, arm) for arm in trained.detectors}
    trainings = [folders.read_json(folder / "results.json") for folder in trained.rounds]
    gate = folders.read_json(trained.translations.root / "gate.json")
    places = {name: images.root for name, images in data.items()}
    places |= {"translated": trained.translations.root, "translator": trained.translator}
    found = _on_the_photos(stages, workdir / "detector.pt")
    return {
        "chosen": config.chosen,
        **_accuracy(stages, {names[arm]: model for arm, model in trained.detectors.items() if model}, assessment),
        "teacher": _teacher(stages, taught, found) if taught else None,
        "image_scores": _image_scores(stages, data["renders"], trained.translations),
        "label_next": _suggestions(stages, found, workdir / "prelabels")[:_SUGGESTED],
        "seconds": stages.clock.seconds,
        "trained_on": {name: [use for use in config.arms[arm] if use in data] for arm, name in names.items()},
        "classes": list(inputs.diameters),
        **trained.facts,
        "test_photos": len(inputs.test.frames) if inputs.test else 0,
        "gate": {"kept": gate["kept"], "rejected": len(gate["rejected"])},
        "started_from": trainings[0]["started_from"],
        "detector_rounds": [{name: training[name] for name in ("updates", "losses")} for training in trainings],
        "folders": {name: _short(path, workdir) for name, path in places.items()},
        "problems": list(map(str, inputs.problems)),
    }


def _name(stages: Stages, arm: str) -> str:
    """The baseline is known by the look of its renders."""
    return arm if arm != "baseline" else stages.config.render.look if stages.inputs.cad else "renders"


def _short(path: Path, workdir: Path) -> str:
    return str(path.relative_to(workdir) if path.is_relative_to(workdir) else path.resolve())


def _accuracy(stages: Stages, detectors: Mapping[str, Path], assessment: Assessment | None) -> dict[str, Any]:
    """Each arm's scores, and the gain of the first, which was assessed, over each other one, with its interval."""
    if not (assessment and (test := stages.inputs.test)):
        return {"arms": {}, "gains": {}}
    chosen, *others = detectors
    with stages.clock.stage("score"):
        found = {arm: find_all(detectors[arm], test) for arm in others}
    arms = {chosen: assessment.results} | {arm: evaluate(found[arm], test.frames) for arm in others}
    return {"arms": arms, "gains": {arm: _gain(assessment, found[arm], arms[arm]["map50"]) for arm in others}}


def _gain(assessment: Assessment, other: Sequence[Instances], map50: float) -> dict[str, Any]:
    _, found, frames = assessment
    return {
        "map50": assessment.results["map50"] - map50,
        "interval": interval(resampled_map50(found, frames) - resampled_map50(other, frames)),
    }


def previous_of(stages: Stages, model: Path, assessment: Assessment | None) -> dict[str, Any] | None:
    """The detector that this one replaced, and the gain over it."""
    gain = None
    if model.exists() and assessment and stages.inputs.test:
        with stages.clock.stage("score"), contextlib.suppress(InputError):  # the user may have put anything there
            found = find_all(model, stages.inputs.test)
            gain = _gain(assessment, found, evaluate(found, assessment.frames)["map50"])
    return {"file": model.name, "gain": gain} if model.exists() else None


def _on_the_photos(stages: Stages, model: Path) -> dict[str, Instances]:
    frames: Sequence[Frame] = stages.inputs.photos.unlabelled().spread(stages.config.pseudo_labels.photos)
    if not frames:
        return {}
    with stages.clock.stage("prelabel"), open_detector(model) as detector:
        return {frame.name: detector(frame.load().image, _FAINTEST, detector.zoom) for frame in frames}


def _teacher(stages: Stages, taught: Taught, found: Mapping[str, Instances]) -> dict[str, Any]:
    """Its agreement with the detector and, beside the detector's, its own score on the test photos."""
    classes, proposals = list(stages.inputs.diameters), taught.labelling.proposals
    both = [name for name in found if name in proposals]
    facts: dict[str, Any] = {"backbone": Path(stages.config.teacher.weights).name, "classes": {}}
    if both:
        facts["classes"] = agreement([found[name] for name in both], [proposals[name] for name in both], classes)
    if test := stages.inputs.test:
        with stages.clock.stage("score"):
            named = taught.labeller.named(taught.labelling.site, test.frames, taught.teacher.propose(test.frames))
        scores = evaluate([photo.detections(classes) for photo in named], test.frames)
        facts |= {name: scores[name] for name in ("map50", "map50_95")}
    return facts


def _image_scores(stages: Stages, renders: Dataset, translated: Dataset) -> dict[str, Any]:
    """FID and KID against the photos."""
    count, download = stages.config.scored_images, may_download(stages.config)
    sets, photos = {"renders": renders, "translated": translated}, stages.inputs.photos.thinned(count)
    if min(len(photos.frames), len(translated.frames)) < 2:
        return {}
    try:
        with stages.clock.stage("score"):
            return {n: score(s.thinned(count), photos, metrics=ON_SETS, download=download) for n, s in sets.items()}
    except NoWeights as error:
        log.info("  Going on without FID and KID. %s", error)
        return {}


def _suggestions(stages: Stages, found: Mapping[str, Instances], out: Path) -> list[str]:
    try:
        return suggest(found, stages.inputs.photos, out)
    except InputError as error:  # somebody has corrected the earlier ones where they lay
        log.warning("%s", error)
        return []
