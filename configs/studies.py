"""The studies, each at the paper's size and at one for two cores. Each name is what `--config` takes.

    cad2real study --config=default_study_small --cad=parts --real=labelled --test=test --workdir=work

docs/studies.md explains the fields.
"""

from typing import Any

from cad2real.configs import (
    default,
    default_gpu,
    detectors,
    pix2pixhd,
    pix2pixhd_small,
    rdb_cyclegan,
    rdb_cyclegan_small,
)
from ml_collections import ConfigDict

ALL = 0  # of a source's images
_EMPTY = {"seeds": (0, 1, 2), "arms": {}, "runs": {}, "translators": {}, "gate": False, "labels_steer": True}


def _first_paper(config: ConfigDict, photos: int, seeds: tuple[int, ...]) -> ConfigDict:
    """The translators' table, and `photos` with 1, 2 and 3 times as many synthetic images, or at a ratio of 0.8."""
    weights = {"cycle_weight": 10.0, "identity_weight": 5.0, "ssim_weight": 0.0}
    translators: dict[str, Any] = {
        "cyclegan": {"pool_size": 50, "model": {"dense": False, "gan_loss": "least_squares", **weights}},
        "neither": {"model": {"dense": False, "ssim_weight": 0.0}},
        "dense_only": {"model": {"ssim_weight": 0.0}},
        "ssim_only": {"model": {"dense": False}},
        "rdb_cyclegan": {},
    }
    counts = {
        "plain": (photos, 2 * photos, 3 * photos),
        "translated": (photos, 5 * photos // 4, 2 * photos, 3 * photos),
    }
    arms = {f"real+{source}_{n}": {"real": photos, source: n} for source, row in counts.items() for n in row}
    arms |= {"real": {"real": photos}, "translated": {"translated": photos}}
    config.study = _EMPTY | {
        "seeds": seeds,
        "arms": arms,
        "translators": translators,
        "chosen": f"real+translated_{3 * photos}",
    }
    return config


def rdb_study() -> ConfigDict:
    config = rdb_cyclegan.get_config()
    config.detector = detectors.DETECTORS["yolov5s"] | {"updates": 20_000}  # 200 epochs of the largest arm
    config.render.size = 640
    config.scored_images = 2000
    return _first_paper(config, 200, (0, 1, 2))


def rdb_study_small() -> ConfigDict:
    config = rdb_cyclegan_small.get_config()
    config.render.count = 200
    config.model.residual_blocks = 3
    config.update(steps=1000, scored_images=56)
    config.detector.updates = 300
    return _first_paper(config, 56, (0,))


def gap_study_small() -> ConfigDict:
    """How much of the gap from plain renders to labelled photos translation closes, under one fixed camera."""
    config = rdb_cyclegan_small.get_config()
    config.detector = default.get_config().detector
    config.detector.updates = 400
    # A render is one crop, so that instance norm sees about the same in translation as in training.
    config.crop = config.render.size = 96
    config.camera.part_px = 36.0
    config.detector.train.imgsz = 256  # smaller tiles would handicap the photos
    arms = {name: {name: ALL} for name in ("plain", "translated", "real")}
    config.study = _EMPTY | {"seeds": (0,), "arms": arms, "chosen": "translated", "gate": True}
    return config


def _second_paper(config: ConfigDict, source: str, steps: tuple[int, ...], seeds: tuple[int, ...]) -> ConfigDict:
    arms = {name: {name: ALL} for name in ("plain", "translated", source, "real", *(f"{source}@{n}" for n in steps))}
    config.keep_checkpoints = config.steps // config.checkpoint_every
    config.study = _EMPTY | {"seeds": seeds, "arms": arms, "chosen": source}
    return config


def paired_study() -> ConfigDict:
    return _second_paper(pix2pixhd.get_config(), "translated", (250, 500, 1250, 2500), (0, 1, 2))


def paired_study_small() -> ConfigDict:
    config = _second_paper(pix2pixhd_small.get_config(), "composited", (600,), (0,))
    config.study.arms.composited_plain = {"composited_plain": ALL}  # what the photos' scenery earns by itself
    return config


def _ours(config: ConfigDict) -> ConfigDict:
    arms = {name: {name: ALL} for name in ("plain", "randomized", "translated", "real")}
    runs = {"default": 0, "default+4": 4, "default+all": 1_000_000}  # how many photos keep their labels
    config.study = _EMPTY | {"arms": arms, "runs": runs, "chosen": "default", "gate": True, "labels_steer": False}
    return config


def default_study() -> ConfigDict:
    return _ours(default_gpu.get_config())


def default_study_small() -> ConfigDict:
    return _ours(default.get_config())


STUDIES = {
    study.__name__: study
    for study in (
        rdb_study,
        rdb_study_small,
        gap_study_small,
        paired_study,
        paired_study_small,
        default_study,
        default_study_small,
    )
}
