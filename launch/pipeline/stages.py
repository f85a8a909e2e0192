"""The stages as `run` and `study` call them: with the config's settings, under a lock, and timed."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import filelock
from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset, read_dataset
from ...data.paired.compositing import composite
from ...data.paired.pairs import pair_up
from ...data.processes import return_freed_memory
from ...data.rendering.bodies import is_safe_to_mirror
from ...data.rendering.stage import render
from ...detection_bridge.yolo.training import detect
from ..recipes import detector_options
from ..stages.translating import translate
from ..stages.translator_training import identity_of, train
from .inputs import Inputs

log = logging.getLogger(__name__)


class Source(NamedTuple):
    images: Dataset
    share: float = 0.0  # of the detector's batches; those with 0 divide the rest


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


@dataclass(frozen=True)
class Stages:
    config: ConfigDict
    inputs: Inputs
    clock: Clock

    @property
    def render_count(self) -> int:
        """For one round. With many classes there are more, so that each is seen from enough sides."""
        return round(min(max(len(self.inputs.parts) / self.config.classes_per_count, 1), 4) * self.config.render.count)

    @contextlib.contextmanager
    def making(self, out: Path, name: str, message: str = "") -> Iterator[None]:
        """A study's jobs may want one stage at the same time. Then one makes it, and the others wait."""
        out.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(out.with_name(f".{out.name}.lock")), self.clock.stage(name, message):
            yield

    def render(self, out: Path, what: str, number: int, **changes: Any) -> Dataset:
        """Each `number` gives other scenes."""
        assert self.inputs.cad
        settings = self.config.render.to_dict() | {"seed": 100 * self.config.seed + number} | changes
        with self.making(out, "render", f"Rendering {what}"):
            return read_dataset(render(self.inputs.cad, out, **settings))

    def translator(
        self, source: Dataset, real: Dataset, folder: Path, config: ConfigDict | None = None, tag: str = ""
    ) -> Path:
        """Trains in a folder of its own in `folder`, which is named for its inputs and settings."""
        config = config or self.config
        out = folder / f"translator-{folders.key_of(identity_of(config, source, real))}{tag}"
        if not tag and not out.exists() and any(folder.glob("translator-*")):
            log.warning("  The translator's inputs or settings have changed, so it starts anew. The earlier one stays.")
        with self.making(out, "train", "Training the translator"):
            return train(source, real, out, config)

    def translate(self, translator: Path, renders: Dataset, out: Path, **options: Any) -> Dataset:
        with self.making(out, "translate", "Translating, and checking that the labels still fit"):
            translate(translator, renders, out, **options)
            return read_dataset(out)

    def composite(self, translated: Dataset, examples: tuple[Dataset, Dataset], out: Path) -> Dataset:
        with self.making(out, "composite", "Putting the translated parts among the photos' scenery"):
            return read_dataset(composite(translated, pair_up(*examples).pairs, out, self.config.seed))

    def detector(
        self,
        sources: Sequence[Source],
        out: Path,
        zoom: float | None,
        jitter: float = 1.0,
        rate: float = 1.0,
        **changes: Any,
    ) -> Path:
        """`zoom` and `changes` are arguments of `detect`. Augmentation changes the scale by `jitter` at most.

        `rate` is the share of the config's learning rate.
        """
        options, parts = detector_options(self.config) | changes, self.inputs.parts
        if self.config.detector.mirror and parts and is_safe_to_mirror(parts):
            options["settings"]["fliplr"] = 0.5
        if "scale" in options["settings"]:
            options["settings"]["scale"] = round(min(options["settings"]["scale"], jitter), 3)
        if "lr0" in options["settings"]:
            options["settings"]["lr0"] *= rate
        datasets, shares = zip(*sources, strict=True)
        with self.clock.stage("detect", f"Training {out.name}"):
            detect(datasets, out, zoom=zoom, camera=self.inputs.photos, shares=shares, **options)
        return out / "detector.pt"
