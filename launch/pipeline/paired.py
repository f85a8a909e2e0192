"""The paired chain: a translator that learns from renders and photos of the same scenes."""

import logging
from pathlib import Path

from ...data.dataset import Dataset
from ...data.paired.pairs import pair_up
from .arms import Trained, photo_sources, train_arms, untrained_arms
from .stages import Source, Stages

log = logging.getLogger(__name__)


def paired_chain(stages: Stages, workdir: Path) -> Trained:
    config, photos, folder = stages.config, stages.inputs.photos, workdir / "round-1"
    detectors = untrained_arms(stages)
    examples, renders = (paired_renders(stages, folder), photos), new_renders(stages, folder)
    translator = stages.translator(*examples, folder)
    translated = stages.translate(translator, renders, folder / "translated")
    labelled, _ = photo_sources(photos.where(lambda frame: frame.labelled), photos.thinned(0), config.shares)
    sources = {
        "renders": [Source(renders)],
        "translated": [Source(translated)],
        "labelled": labelled,
        "photos": labelled,
    }
    if any("composited" in config.arms[arm] for arm in detectors):
        sources["composited"] = [Source(stages.composite(translated, examples, folder / "composited"))]
    detectors = train_arms(stages, folder, sources, detectors, None)
    facts = {
        "photos": {"given": len(photos.frames), "used": len(photos.frames), "model_labelled": 0},
        "calibration": {"zoom": 1, "part_px": (0, 0), "boxes": 0, "elevation": config.render.elevation},
    }
    return Trained(detectors, sources, translator, translated, [folder / f"detector-{config.chosen}"], facts)


def paired_renders(stages: Stages, folder: Path) -> Dataset:
    """The partners of the photos."""
    poses = stages.inputs.photos.root
    return stages.inputs.source or stages.render(folder / "pairs", "the scene's own poses", 1, poses=poses, seed=0)


def new_renders(stages: Stages, folder: Path) -> Dataset:
    """What the detector may train on: poses that the translator has not seen."""
    source, photos = stages.inputs.source, stages.inputs.photos
    if not source:
        return stages.render(
            folder / "renders", "new poses", 1, poses=photos.root, new_poses=stages.config.render.count
        )
    if not stages.config.paired.label_maps:
        seen = {frame.name for frame, _ in pair_up(source, photos).pairs}
        if len(seen) < len(source.frames):
            return source.where(lambda frame: frame.name not in seen)
        log.warning("Every render has a photo, so the detector sees no new pose. Add renders without a partner.")
    return source
