"""The unpaired chain, which is the default: self-training on unlabelled photos, with renders made to match them."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...data import folders
from ...data.dataset import Dataset, read_dataset
from ...data.rendering.backdrops import MAX_PHOTOS
from ...detection_bridge.self_training.camera import CameraFit
from ...detection_bridge.self_training.labeller import Labeller, Labelling
from ...detection_bridge.self_training.mixing import write_mixed
from ...detection_bridge.self_training.photo_copies import write_backdrops, write_collages, write_scaled
from ...detection_bridge.self_training.proposals import Proposals, fused, stored_proposals
from ...detection_bridge.self_training.site import Site, find_zoom, working_zoom
from ...detection_bridge.self_training.student import student_views
from ...detection_bridge.yolo.process import open_detector
from .arms import Detectors, Sources, Trained, photo_sources, train_arms, translation_sources, untrained_arms
from .history import Base
from .outlook import plan, write_preview
from .stages import Source, Stages
from .teaching import Taught, recall, teach, teacher_weights, thresholds

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    """The photos at a round's working scale."""

    site: Site
    zoom: float
    photos: Dataset
    backdrops: Dataset


def unpaired_chain(stages: Stages, workdir: Path) -> tuple[Trained, Taught | None]:
    config, labeller = stages.config, make_labeller(stages)
    weights = teacher_weights(stages)
    log.info("%s", plan(stages, config.rounds, teaches=bool(weights)))
    taught = teach(stages, labeller, weights, workdir / "teacher") if weights else None
    labelling = taught.labelling if taught else labeller.label({}, thresholds(stages, 1))
    detectors, rounds = untrained_arms(stages), list[Path]()
    for number in range(1, config.rounds + 1):
        log.info("Round %d of %d", number, config.rounds)
        folder, is_last = workdir / f"round-{number}", number == config.rounds
        prepared = prepare_photos(stages, labeller, labelling, folder)
        renders = stages.inputs.source or matched_renders(stages, prepared, folder / "renders", number)
        write_preview(workdir, renders, prepared.photos, same_scale=bool(prepared.site.camera.boxes))
        # The first detector sees none of the teacher's labels, so that the two make different mistakes.
        sources = round_sources(stages, prepared, renders, folder, pseudo_labels=number > 1 or is_last)
        if is_last:
            translator = stages.translator(renders, prepared.photos, folder)
            some = renders.thinned(config.translated_images or len(renders.frames))
            translations = stages.translate(translator, some, folder / "translated")
            sources["translated"] = translation_sources(translations, config)
        changes: dict[str, Any] = {} if is_last else {"updates": config.early_updates, "outlines": False}
        detectors = _train(stages, folder, sources, detectors, prepared, rounds, **changes)
        rounds.append(folder / f"detector-{config.chosen}")
        if not is_last:
            labelling = _labelled_again(stages, labeller, labelling, taught, rounds[-1], folder / "proposals")
    return Trained(detectors, sources, translator, translations, rounds, _facts(stages, prepared)), taught


def update_chain(stages: Stages, workdir: Path, base: Base) -> tuple[Trained, Taught | None]:
    """One short round on the present photos, with the teacher, renders and detectors of the last whole run."""
    config, labeller, folder = stages.config, make_labeller(stages), workdir / "update"
    log.info("Plan: update the detector in one round of %d updates, and reuse all else.", config.updating.updates)
    rounds = [workdir / path for path in base.rounds]
    weights = (workdir / "teacher/adapted").exists() and teacher_weights(stages)
    taught = recall(stages, labeller, weights, workdir / "teacher", set(base.given.pixels)) if weights else None
    labelling = taught.labelling if taught else labeller.label({}, thresholds(stages, 1))
    labelling = _labelled_again(stages, labeller, labelling, taught, rounds[-1], folder / "proposals", settled=True)
    prepared, last = prepare_photos(stages, labeller, labelling, folder, base.zoom), rounds[-1].parent
    renders = stages.inputs.source or read_dataset(last / "renders")
    sources = round_sources(stages, prepared, renders, folder, pseudo_labels=True)
    translations = read_dataset(last / "translated")
    sources["translated"] = translation_sources(translations, config)
    before = {arm: workdir / base.detectors[arm] for arm in untrained_arms(stages)}
    changes = {"updates": config.updating.updates, "rate": config.updating.rate}
    detectors = _train(stages, folder, sources, before, prepared, rounds, **changes)
    rounds.append(folder / f"detector-{config.chosen}")
    facts = _facts(stages, prepared)
    return Trained(detectors, sources, workdir / base.translator, translations, rounds, facts), taught


def _train(
    stages: Stages,
    folder: Path,
    sources: Sources,
    before: Mapping[str, Path | None],
    prepared: Prepared,
    rounds: Sequence[Path],
    **changes: Any,
) -> Detectors:
    if rounds and folders.read_json(rounds[0] / "results.json")["started_from"] == "scratch":
        changes["fine_tuning"] = 1.0
    if not stages.inputs.cad:
        return train_arms(stages, folder, sources, before, None, **changes)
    return train_arms(
        stages, folder, sources, before, prepared.zoom, jitter=prepared.site.camera.true_spread, **changes
    )


def make_labeller(stages: Stages) -> Labeller:
    config, inputs = stages.config, stages.inputs
    assumed = CameraFit.assumed(config.render.part_px, config.render.elevation)
    return Labeller(inputs.photos, inputs.parts, assumed, scale_known=not config.camera.measures_scale)


def prepare_photos(stages: Stages, labeller: Labeller, labelling: Labelling, folder: Path, zoom: float = 0) -> Prepared:
    """With no `zoom`, at the one that suits the parts' size."""
    config, site = stages.config, labelling.site
    if not zoom and stages.inputs.cad and (site.camera.boxes or labeller.scale_known):
        sizes = config.camera.part_px, config.detector.train.imgsz
        zoom = working_zoom(site.camera.scale, stages.inputs.diameters, labeller.photos, *sizes)
    zoom = zoom or 1.0
    with stages.making(folder / "photos", "prelabel", "Preparing the photos"):
        photos = labeller.labelled_photos(labelling, config.pseudo_labels.named)
        others = {frame.name for frame in photos.unlabelled().spread(MAX_PHOTOS)}
        scaled = write_scaled(photos.where(lambda f: f.labelled or f.name in others), zoom, folder / "photos")
        return Prepared(site, zoom, scaled, write_backdrops(scaled, 1, folder / "backdrops"))


def matched_renders(stages: Stages, prepared: Prepared, out: Path, number: int, **changes: Any) -> Dataset:
    site = prepared.site
    part_px, elevation = site.part_px(prepared.zoom), site.camera.elevation
    what = "a typical part {:.0f} to {:.0f} px long, from {:.0f}° to {:.0f}° above the floor".format(
        *part_px, *elevation
    )
    options = {"real": prepared.backdrops.root, "part_px": part_px, "elevation": elevation}
    changes["count"] = stages.render_count
    return stages.render(out, what, number, arrangement=site.arrangement, **options, **changes)


def round_sources(
    stages: Stages, prepared: Prepared, renders: Dataset, folder: Path, *, pseudo_labels: bool
) -> Sources:
    """Until there are translations, the renders stand in for them. Photos too dense for collages get mixed tiles."""
    config, given = stages.config, {frame.name for frame in stages.inputs.photos.frames if frame.labelled}
    labelled = prepared.photos.where(lambda frame: frame.name in given)
    pseudo_labelled = prepared.photos.where(lambda frame: pseudo_labels and frame.labelled and frame.name not in given)
    own, theirs = photo_sources(labelled, pseudo_labelled, config.shares)

    def with_collages(sources: list[Source], name: str, *, mixes: bool) -> list[Source]:
        options = config.detector.train.imgsz, folder / name, config.seed
        for photos, share in sources:
            with stages.making(folder / name, "prelabel"):
                collages = write_collages(photos, *options)
                if mixes and not collages:
                    collages = write_mixed(photos, renders, prepared.backdrops, *options)
            if collages and (taken := share * config.shares.collages):
                return [Source(photos, share - taken), Source(collages, taken)]
        return sources

    mixes = "renders" in config.arms[config.chosen]  # mixed tiles hold rendered parts
    return {
        "renders": [Source(renders)],
        "translated": [Source(renders)],
        "labelled": with_collages(own, "labelled-collages", mixes=False),
        "photos": with_collages(own, "labelled-collages", mixes=mixes) + with_collages(theirs, "collages", mixes=mixes),
    }


def _labelled_again(
    stages: Stages,
    labeller: Labeller,
    labelling: Labelling,
    taught: Taught | None,
    trained: Path,
    out: Path,
    *,
    settled: bool = False,
) -> Labelling:
    """From the detector's proposals at a few zooms, with the teacher's as one more view that has half the say.

    Unless the detector's zoom is `settled`, or the camera's scale is measured, the zoom is searched for.
    """
    photos, camera = labeller.photos.unlabelled().thinned(stages.config.pseudo_labels.photos), labelling.site.camera
    teachers: Mapping[str, Proposals] = taught.proposals if taught else {}

    def propose(_: Path) -> dict[str, Proposals]:
        found = {}
        with open_detector(trained / "detector.pt") as detector:
            zoom = detector.zoom
            if stages.inputs.cad and photos.frames and not (settled or camera.boxes or labeller.scale_known):
                zoom = find_zoom(
                    lambda image: student_views(detector, image, photos.classes, 1, 0)[0], photos, camera.scale
                )
            for frame in photos.frames:
                views = student_views(detector, frame.load(), photos.classes, zoom, camera.whole_spread)
                others = [teachers[frame.name]] if frame.name in teachers else []
                found[frame.name] = fused([*views, *others], say=[1] * len(views) + [len(views)] * len(others))
        return found

    with stages.making(out, "prelabel", "Labelling the photos again, with the detector"):
        key = folders.key_of(folders.file_digest(trained / "detector.pt"), photos.key, camera, bool(taught))
        proposals = stored_proposals(out, key, propose)
    settings = stages.config.pseudo_labels
    rule = thresholds(stages, settings.student, expected=settings.expected)
    return labeller.label(proposals, rule, camera.elevation)


def _facts(stages: Stages, prepared: Prepared) -> dict[str, Any]:
    given, (site, zoom, photos, _) = stages.inputs.photos.frames, prepared
    found = sum(frame.labelled for frame in photos.frames) - sum(frame.labelled for frame in given)
    part_px = site.part_px(zoom) if stages.inputs.cad else (0, 0)
    return {
        "photos": {"given": len(given), "used": len(photos.frames), "model_labelled": found},
        "calibration": site.camera._asdict() | {"zoom": zoom, "part_px": part_px},
    }
