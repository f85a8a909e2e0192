"""The data of one round of `run`: photos, renders to match them, and translations. Each is made when first wanted."""

import contextlib
import functools
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset, read_dataset
from ...data.paired.compositing import composite
from ...data.paired.pairs import pair_up
from ...data.processes import return_freed_memory
from ...data.rendering.stage import render
from ...detection_bridge.self_training.calibration import Calibration, measure_elevation
from ...detection_bridge.self_training.prelabelling import prelabel
from ..stages.translating import translate
from ..stages.translator_training import identity_of, train
from .inputs import Inputs

log = logging.getLogger(__name__)


class Clock:
    """Adds the time that each stage takes to what it has taken before, which `file` remembers."""

    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        self.seconds: dict[str, float] = folders.read_json(file) if file and file.exists() else {}

    @contextlib.contextmanager
    def stage(self, name: str, message: str = "") -> Iterator[None]:
        if message:
            log.info("  %s", message)
        started = time.monotonic()
        yield
        return_freed_memory()
        self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started, 1)
        if self._file:
            folders.write_json(self._file, self.seconds)


class Round:
    def __init__(
        self,
        config: ConfigDict,
        inputs: Inputs,
        folder: Path,
        clock: Clock,
        before: "Round | None" = None,
        scout: Path | None = None,
    ) -> None:
        """Prepares the photos. `scout` is the detector of the round `before`, which pre-labels them."""
        self.config, self.inputs, self.folder, self.clock = config, inputs, folder, clock
        self.number: int = before.number + 1 if before else 1
        self.first: Round = before.first if before else self
        self.is_last = self.number == config.rounds
        self.paired = config.method == "paired"
        self.chooses_scale = bool(inputs.cad) and not self.paired
        assumed = (
            Calibration.for_range(config.render.part_px, inputs.diameters)
            if self.chooses_scale
            else Calibration(1, (0, 0))
        )
        with (
            self._alone("photos"),
            clock.stage("prelabel", "Pre-labelling the photos" if scout else "Preparing the photos"),
        ):
            self.calibration: Calibration = prelabel(
                scout,
                inputs.photos,
                folder / "photos",
                diameters=inputs.diameters,
                assumed=before.calibration if before else assumed,
                measure=config.scout.measures_size and self.chooses_scale,
                sure=config.scout.sure,
                doubtful=config.scout.doubtful,
                safe_px=config.render.part_px if self.is_last and scout else None,
            )
        self.photos = read_dataset(folder / "photos")
        facts = folders.read_json(folder / "photos/photos.json")
        guessed, self.trusted = set(facts["model_labelled"]), facts.get("trusted", True)
        self.labelled = self.photos.where(lambda frame: frame.labelled and frame.name not in guessed)
        self.prelabelled = self.photos.where(lambda frame: self.trusted and frame.name in guessed)
        if not self.trusted:
            log.info("  The detector is certain of few of its boxes, so the photos serve only as backdrops.")

    def _alone(self, name: str) -> filelock.BaseFileLock:
        """A study's jobs may want one stage at the same time. Then one makes it, and the others wait."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.folder / f".{name}.lock")

    @functools.cached_property
    def elevation(self) -> tuple[float, float]:
        """Boxes that are not trusted may guide a scout, but not the last round."""
        sound = {frame.name for frame in (*self.labelled.frames, *self.prelabelled.frames)}
        frames = [frame for frame in self.photos.frames if frame.name in sound or not self.is_last]
        within = self.config.render.elevation
        if not (frames and self.chooses_scale and self.config.scout.measures_tilt):
            return within
        boxes, names = np.concatenate([frame.boxes for frame in frames]), [name for f in frames for name in f.names]
        return measure_elevation(boxes, names, self.inputs.parts, within)

    @functools.cached_property
    def renders(self) -> Dataset:
        """What the detector may train on. With pairs, these are the poses that the translator has not seen."""
        source = self.inputs.source
        if source and self.paired and not self.config.paired.label_maps:
            seen = {frame.name for frame, _ in pair_up(source, self.inputs.photos).pairs}
            if len(seen) < len(source.frames):
                return source.where(lambda frame: frame.name not in seen)
            log.warning("Every render has a photo, so the detector sees no new pose. Add renders without a partner.")
        if self.paired:
            return source or self._render(
                "renders", "new poses", poses=self.inputs.photos.root, new_poses=self.config.render.count
            )
        return source or self.fresh_renders("renders")

    def fresh_renders(self, name: str, **changes: Any) -> Dataset:
        part_px, elevation = self.calibration.part_px, self.elevation
        what = "a typical part {:.0f} to {:.0f} px long, from {:.0f}° to {:.0f}° above the floor".format(
            *part_px, *elevation
        )
        return self._render(name, what, real=self.photos.root, part_px=part_px, elevation=elevation, **changes)

    @functools.cached_property
    def examples(self) -> tuple[Dataset, Dataset]:
        """The renders and the photos that the translator learns from."""
        if not self.paired:
            return self.renders, self.photos
        photos = self.inputs.photos
        return self.inputs.source or self._render("pairs", "the scene's own poses", poses=photos.root, seed=0), photos

    def _render(self, name: str, what: str, **changes: Any) -> Dataset:
        assert self.inputs.cad
        settings = self.config.render.to_dict() | {"seed": 100 * self.config.seed + self.number} | changes
        with self._alone(name), self.clock.stage("render", f"Rendering {what}"):
            return read_dataset(render(self.inputs.cad, self.folder / name, **settings))

    def translator(self, config: ConfigDict, tag: str = "") -> Path:
        source, real = self.examples
        name = f"translator-{folders.key_of(identity_of(config, source, real))}{tag}"
        if not tag and not (self.folder / name).exists() and any(self.folder.glob("translator-*")):
            log.warning("  The translator's inputs or settings have changed, so it starts anew. The earlier one stays.")
        with self._alone(name), self.clock.stage("train", "Training the translator"):
            return train(source, real, self.folder / name, config)

    def translate(self, translator: Path, name: str, renders: Dataset | None = None, **options: Any) -> Dataset:
        renders = renders or self.renders
        with self._alone(name), self.clock.stage("translate", "Translating, and checking that the labels still fit"):
            translate(translator, renders, self.folder / name, **options)
            return read_dataset(self.folder / name)

    def composite(self, translated: Dataset, name: str) -> Dataset:
        pairs = pair_up(*self.examples).pairs
        with self._alone(name), self.clock.stage("composite", "Putting the translated parts among the photos' scenery"):
            return read_dataset(composite(translated, pairs, self.folder / name, self.config.seed))
