"""What a work folder's earlier runs were given: to say what has changed, and whether an update will do."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from ...data import folders
from ...detection_bridge import self_training
from ...detection_bridge.yolo.pretrained import weights_key
from ..recipes import flattened
from .arms import Trained
from .inputs import Inputs

_LAST, _BASE = ".last-run.json", ".whole-run.json"


class Given(NamedTuple):
    """A run's inputs and settings, as keys."""

    parts: str
    classes: list[str]
    settings: dict[str, str]
    pixels: dict[str, str]  # by photo
    labels: dict[str, str]

    @classmethod
    def of(cls, inputs: Inputs, config: ConfigDict) -> "Given":
        settings = flattened(config) | {"detector.weights": weights_key(config.detector.weights)}
        settings["the teacher's code"] = folders.code_key(self_training.__file__)
        frames = inputs.photos.frames
        return cls(
            inputs.parts_key,
            list(inputs.diameters),
            {name: folders.key_of(value) for name, value in settings.items()},
            {f.name: f.digest for f in frames},
            {f.name: folders.key_of(f.labelled, f.boxes.tolist(), f.names, f.ignored.tolist()) for f in frames},
        )

    def keeps_photos_of(self, earlier: "Given") -> bool:
        """If not, a photo that the earlier detector has learnt may now be a test photo."""
        return earlier.pixels.items() <= self.pixels.items()

    def changed_photos(self, earlier: "Given") -> dict[str, int]:
        same = [name for name, _ in self.pixels.items() & earlier.pixels.items()]
        return {
            "added or replaced": len(self.pixels) - len(same),
            "removed": len(earlier.pixels.keys() - self.pixels.keys()),
            "with other labels": sum(self.labels[name] != earlier.labels[name] for name in same),
        }

    def changes(self, earlier: "Given") -> Iterator[str]:
        yield from (f"photos {what}: {count}" for what, count in self.changed_photos(earlier).items() if count)
        yield from (f"class added: {name}" for name in self.classes if name not in earlier.classes)
        yield from (f"class removed: {name}" for name in earlier.classes if name not in self.classes)
        if self.classes == earlier.classes and self.parts != earlier.parts:
            yield "the parts' files"
        if names := sorted({name for name, _ in self.settings.items() ^ earlier.settings.items()}):
            yield f"settings: {', '.join(names)}"


class Base(NamedTuple):
    """The last whole run, which an update starts from. Paths are from the work folder."""

    given: Given
    zoom: float
    detectors: dict[str, str]  # by arm
    rounds: list[str]
    translator: str
    images: list[str]  # the last round's renders and translations

    @classmethod
    def of(cls, given: Given, trained: Trained, workdir: Path) -> "Base":
        def short(path: Path) -> str:
            return path.relative_to(workdir).as_posix()

        detectors = {arm: short(file) for arm, file in trained.detectors.items() if file}
        zoom = trained.facts["calibration"]["zoom"]
        roots = trained.sources["renders"][0].images.root, trained.translations.root
        images = [short(root) for root in roots if root.is_relative_to(trained.translator.parent)]
        return cls(given, zoom, detectors, list(map(short, trained.rounds)), short(trained.translator), images)


def last_run(workdir: Path) -> Given | None:
    return Given(**folders.read_json(workdir / _LAST)) if (workdir / _LAST).exists() else None


def note_run(workdir: Path, given: Given) -> None:
    folders.write_json(workdir / _LAST, given._asdict())


def note_base(workdir: Path, base: Base | None) -> None:
    """None is for a whole run that has begun to replace the earlier one's stages."""
    folders.write_json(workdir / _BASE, base and base._asdict() | {"given": base.given._asdict()})


def base_to_update(workdir: Path, given: Given, arms: set[str], share: float) -> Base | None:
    """None unless at most this `share` of photos is added or relabelled, all else is alike, and its stages remain."""
    stored: Any = (workdir / _BASE).exists() and folders.read_json(workdir / _BASE)
    if not stored:
        return None
    base = Base(**stored | {"given": Given(**stored["given"])})
    changed = sum(given.changed_photos(base.given).values())
    alike = (given.parts, given.settings) == (base.given.parts, base.given.settings) and arms <= base.detectors.keys()
    needed = *base.detectors.values(), *base.rounds, base.translator, *base.images
    kept = given.keeps_photos_of(base.given) and all((workdir / path).exists() for path in needed)
    return base if alike and kept and 0 < changed <= share * len(base.given.pixels) else None
