"""The teacher's part of `run`: it learns from renders, measures the site, and then adapts to the photos."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data import folders
from ...data.dataset import Dataset
from ...data.frames import Frame
from ...data.hub import NoWeights, weights_file
from ...detection_bridge import self_training
from ...detection_bridge.self_training.features import WINDOW_PX
from ...detection_bridge.self_training.labeller import Labeller, Labelling
from ...detection_bridge.self_training.photo_copies import write_backdrops
from ...detection_bridge.self_training.proposals import Proposals, read_proposals, stored_proposals
from ...detection_bridge.self_training.pseudo_labels import Thresholds, filter_pseudo_labels
from ...detection_bridge.self_training.site import find_zoom, likely_elevation
from ...detection_bridge.self_training.teacher import LARGEST_ZOOM, PART_PX, SURVEY_PX, Teacher
from ..recipes import may_download
from ..runtime import configure_jax
from .outlook import write_preview
from .stages import Stages

_FEW = 12  # photos
log = logging.getLogger(__name__)


class Taught(NamedTuple):
    teacher: Teacher
    labeller: Labeller
    proposals: dict[str, Proposals]  # named by look alone
    labelling: Labelling


def thresholds(stages: Stages, label: float, *, expected: float = 1.0) -> Thresholds:
    """The teacher alone is not reliable enough for an `expected` under 1."""
    settings = {name: stages.config.pseudo_labels[name] for name in Thresholds._fields[1:]}
    return Thresholds(label, **settings | {"expected": expected})


def teacher_weights(stages: Stages) -> Path | None:
    """None if the config wants no teacher, there are no CAD files to teach it, or its weights cannot be had."""
    config = stages.config
    if config.teacher.weights == "none" or not stages.inputs.cad:
        return None
    try:
        return weights_file(config.teacher.weights, may_download(config))
    except NoWeights as error:
        log.warning("The detector will be its own teacher, which is weaker. %s", error)
        return None


def teach(stages: Stages, labeller: Labeller, weights: Path, folder: Path) -> Taught:
    configure_jax()
    config, photos, settings = stages.config, labeller.photos, stages.config.teacher
    teacher = Teacher(weights, photos.classes, config.seed)
    options = {"count": settings.renders, "size": WINDOW_PX, "look": "randomized"}
    backdrops = photos.root
    survey = stages.render(
        folder / "survey", "the parts at many sizes and tilts", 50, real=backdrops, part_px=SURVEY_PX, **options
    )
    write_preview(folder.parent, survey, photos, same_scale=False)

    def find(out: Path) -> dict[str, Proposals]:
        teacher.learn([(teacher.examples(survey), 4)], settings.steps, settings.learning_rate)
        scale = labeller.assumed.scale
        if not labeller.scale_known:  # a rough zoom, at which a few photos give the scale
            teacher.zoom, few = find_zoom(teacher.look_at, photos, np.sqrt(np.prod(SURVEY_PX))), photos.spread(_FEW)
            found = {frame.name: proposals for frame, proposals in zip(few, teacher.propose(few), strict=True)}
            camera = labeller.label(found, thresholds(stages, settings.thresholds[0])).site.camera
            scale = camera.scale if camera.boxes else PART_PX / teacher.zoom
        teacher.zoom = round(min(PART_PX / scale, LARGEST_ZOOM), 2)
        frames, found = _seen(stages, photos, teacher.zoom), _proposals(stages, photos, teacher, out)
        labels = filter_pseudo_labels(list(found.values()), thresholds(stages, settings.thresholds[0]))
        folders.write_json(out / "tilts.json", teacher.tilts(frames, labels).round(3).tolist())
        return found

    shared = settings.to_dict() | {"weights": folders.file_digest(weights)}, thresholds(stages, 1)
    code = folders.code_key(self_training.__file__)
    key = folders.key_of(code, shared, config.camera.to_dict(), labeller.assumed, survey.key, photos.key, config.seed)
    with stages.making(folder / "first", "teach", "Training the teacher, and finding the parts in the photos"):
        proposals = stored_proposals(folder / "first", key, find)
        teacher.load(folder / "first/head.npz")
        elevation = _elevation(stages, folder)
        labelling = labeller.label(proposals, thresholds(stages, settings.thresholds[0]), elevation)
        backdrops = write_backdrops(labeller.labelled_photos(labelling, 0), teacher.zoom, folder / "backdrops").root

    # Sizes stay wide, so that the teacher goes by look, and a scale that was measured wrong can be put right.
    site = labelling.site
    options |= {"part_px": site.part_px(teacher.zoom, settings.spread), "elevation": site.camera.elevation}
    matched = stages.render(
        folder / "matched", "them as the photos show them", 51, real=backdrops, arrangement=site.arrangement, **options
    )

    def adapt(out: Path) -> dict[str, Proposals]:
        renders, rate = teacher.examples(matched), settings.learning_rate / 2
        teacher.learn([(renders, 4)], settings.steps * 2 // 3, rate)
        for share in settings.thresholds[:-1]:
            proposals = _proposals(stages, photos, teacher, out)
            labels = labeller.label(proposals, thresholds(stages, share), elevation).labels
            seen = {frame.name: labels[frame.name] for frame in _seen(stages, photos, teacher.zoom)}
            examples = teacher.photo_examples(labeller.frames_of(seen), list(seen.values()))
            teacher.learn([(renders, 2 if examples else 4), (examples, 2)], settings.steps // 3, rate)
        return _proposals(stages, photos, teacher, out)

    with stages.making(folder / "adapted", "teach", "Self-training the teacher on the photos"):
        proposals = stored_proposals(folder / "adapted", folders.key_of(key, matched.key), adapt)
        teacher.load(folder / "adapted/head.npz")
        labelling = labeller.label(proposals, thresholds(stages, settings.thresholds[-1]), elevation)
    return Taught(teacher, labeller, proposals, labelling)


def recall(stages: Stages, labeller: Labeller, weights: Path, folder: Path, known: set[str]) -> Taught:
    """The teacher as `teach` left it in `folder`. It looks only at the photos whose names are not among the `known`."""
    configure_jax()
    teacher = Teacher(weights, labeller.photos.classes, stages.config.seed)
    with stages.clock.stage("teach"):
        teacher.load(folder / "adapted/head.npz")
        proposals = read_proposals(folder / "adapted")
        new = _seen(stages, labeller.photos.where(lambda frame: frame.name not in known), teacher.zoom)
        proposals |= {frame.name: found for frame, found in zip(new, teacher.propose(new), strict=True)}
        rule = thresholds(stages, stages.config.teacher.thresholds[-1])
        return Taught(teacher, labeller, proposals, labeller.label(proposals, rule, _elevation(stages, folder)))


def _elevation(stages: Stages, folder: Path) -> tuple[float, float]:
    """It is measured once. A teacher that has seen only the likely tilts would narrow them every round."""
    tilts, within = np.array(folders.read_json(folder / "first/tilts.json")), stages.config.render.elevation
    return likely_elevation(tilts, within) if stages.config.camera.measures_tilt else within


def _seen(stages: Stages, photos: Dataset, zoom: float) -> list[Frame]:
    """As many photos as the teacher has time for. The labelled ones come first."""
    each = zoom**2 * np.mean([math.prod(frame.size) for frame in photos.frames] or [1])
    count = math.ceil(1e6 * stages.config.teacher.megapixels / each)
    labelled = photos.where(lambda frame: frame.labelled).spread(count // 2)
    return [*labelled, *photos.unlabelled().spread(count - len(labelled))]


def _proposals(stages: Stages, photos: Dataset, teacher: Teacher, out: Path) -> dict[str, Proposals]:
    """Also leaves the teacher in `out`."""
    teacher.save(out / "head.npz")
    frames = _seen(stages, photos, teacher.zoom)
    return {frame.name: found for frame, found in zip(frames, teacher.propose(frames), strict=True)}
