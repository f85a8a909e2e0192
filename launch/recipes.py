"""Finds a config by name or path, applies overrides, and checks it."""

import difflib
import importlib
import pkgutil
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from ml_collections import ConfigDict

from .. import configs
from ..configs.detectors import DETECTORS
from ..configs.studies import STUDIES
from ..data.errors import InputError
from ..detection_bridge.yolo.pretrained import PUBLISHED

_SOURCES = ("renders", "translated", "composited", "photos", "labelled")
_POSITIVE = ["steps", "batch_size", "checkpoint_every", "log_every", "learning_rate", "rounds", "early_updates"]
_POSITIVE += ["teacher.renders", "teacher.steps", "teacher.learning_rate", "teacher.megapixels", "camera.part_px"]
_POSITIVE += ["pseudo_labels.student", "pseudo_labels.photos", "classes_per_count", "updating.updates", "updating.rate"]
_POSITIVE += ["keep_checkpoints", "detector.train.batch", "model.width", "model.growth", "model.discriminator_width"]
_POSITIVE += ["model.max_width", "model.encoder_width", "model.environment_features", "model.discriminators"]
_FRACTIONS = [f"pseudo_labels.{name}" for name in ("reference", "weakest", "singly", "outranked", "expected")]
_FRACTIONS += ["pseudo_labels.look_alikes", "most_rejected"]
_CHOICES = {
    "method": tuple(configs.METHODS),
    "model.outer_size": (3, 5, 7),
    "compute": ("auto", "plain"),
    "model.gan_loss": ("log", "least_squares"),
    "model.ssim": ("windowed", "whole_image"),
}


def recipe_names() -> list[str]:
    return [m.name for m in pkgutil.iter_modules(configs.__path__) if m.name not in ("detectors", "studies")] + [
        *DETECTORS,
        *STUDIES,
    ]


def load_config(recipe: str | Path | ConfigDict = "default", overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A locked copy of the config. `overrides` maps dotted fields to values, or to their text as on a command line."""
    given = _recipe(recipe).to_dict()
    base, detector = _base(given).to_dict(), given.get("detector", {})
    filled = _filled(given, base)
    needed = {name: base["detector"]["train"][name] for name in ("model", "imgsz", "batch")}
    filled["detector"]["train"] = needed | filled["detector"]["train"]
    config = ConfigDict(filled).lock()
    if ("train" in detector and "mirror" not in detector) or "detector.train.fliplr" in (overrides or {}):
        config.detector.mirror = False  # then `fliplr` stands as the user gave it
    for name, value in (overrides or {}).items():
        fields = flattened(config)
        if name not in fields and name.startswith("detector.train."):  # Ultralytics checks these
            with config.unlocked():
                config.detector.train[name.removeprefix("detector.train.")] = yaml.safe_load(str(value))
            continue
        if name not in fields:
            close = difflib.get_close_matches(name, fields, n=1)
            hint = f"Did you mean {close[0]}?" if close else "docs/config.md lists the fields."
            raise InputError(f"The config has no field {name}. {hint}")
        try:
            config.update_from_flattened_dict({name: _like(fields[name], value)})
        except (ValueError, TypeError):
            raise InputError(
                f"{value!r} does not suit the field {name}, whose value is like {fields[name]!r}."
            ) from None
    _check(config)
    return config


def _recipe(recipe: str | Path | ConfigDict) -> ConfigDict:
    if isinstance(recipe, ConfigDict):
        return recipe
    if (detector := str(recipe).replace("-", "_")) in DETECTORS:
        return ConfigDict(_recipe("default").to_dict() | {"detector": DETECTORS[detector]})
    if recipe in STUDIES:
        return STUDIES[str(recipe)]()
    if recipe in recipe_names():
        return importlib.import_module(f"{configs.__name__}.{recipe}").get_config()
    if not Path(recipe).is_file():
        raise InputError(f"The config {recipe} is neither a file nor one of the recipes: {', '.join(recipe_names())}.")
    try:
        return runpy.run_path(str(recipe))["get_config"]()
    except Exception as error:
        raise InputError(f"{recipe} must be Python with a working get_config(), but gave {error!r}.") from error


def _base(config: Mapping[str, Any] | ConfigDict) -> ConfigDict:
    return _recipe(configs.METHODS.get(config.get("method", ""), "default"))


def _filled(given: dict[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """A config need not state every field. Its arms and its settings for Ultralytics stand as they are."""
    groups = [name for name in base if isinstance(given.get(name), dict) and name not in ("arms", "train")]
    return {**base, **given} | {name: _filled(given[name], base[name]) for name in groups}


def flattened(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in config.items():
        fields |= flattened(value, f"{prefix}{name}.") if isinstance(value, ConfigDict) else {prefix + name: value}
    return fields


def _like(current: Any, value: Any) -> Any:
    if not isinstance(value, str) or isinstance(current, str):
        return value
    if isinstance(current, bool):
        return bool(("false", "true", "0", "1").index(value.lower()) % 2)
    if isinstance(current, tuple):
        items = [item.strip("'\" ") for item in value.strip("()[]").split(",") if item.strip()]
        return tuple(map(type(current[0]) if current else str, items))
    return type(current)(value)


def _check(config: ConfigDict) -> None:
    fields, known = flattened(config), flattened(_base(config))
    for name in sorted(fields.keys() - known.keys()):
        if not name.startswith(("arms.", "detector.train.", "study.")):  # these have no fixed fields
            raise InputError(f"The config has an unknown field {name}.")
    rules = {
        name: ("0 or more", value >= 0)
        for name, value in fields.items()
        if type(value) in (int, float) and name in known
    }
    rules |= {name: ("above 0", fields[name] > 0) for name in _POSITIVE if name in fields}
    rules |= {
        name: ("from 0 to 0.9", 0 <= fields[name] <= 0.9) for name in fields if name.startswith(("shares.", "flat_"))
    }
    rules |= {name: ("from 0 to 1", 0 <= fields[name] <= 1) for name in _FRACTIONS}
    length = max(config.detector[unit] for unit in ("updates", "epochs", "updates_per_class"))
    rules["detector.updates"] = ("above 0", length > 0 and config.detector.updates >= 0)
    rules |= {n: (f"one of {options}", fields[n] in options) for n, options in _CHOICES.items() if n in fields}
    paired = config.method == "paired"
    sources = tuple(source for source in _SOURCES if source != "composited" or paired)
    rules |= {f"arms.{a}": (f"among {sources}", set(uses) <= set(sources)) for a, uses in config.arms.items()}
    rules["chosen"] = (
        "an arm with renders or translations",
        bool(set(config.arms.get(config.chosen, ())) - {"photos", "labelled"}),
    )
    rules["pool_size"] = (
        "0 with a micro_batch or with pairs",
        not config.pool_size or not (config.micro_batch or paired),
    )
    least = 64 if fields.get("model.cwssim_weight") else 32
    rules["crop"] = (
        f"a multiple of 8, from {least} up",
        config.crop % 8 == 0 and (config.crop >= least or (paired and not config.crop)),
    )
    rules["teacher.thresholds"] = ("one or more numbers above 0", min(config.teacher.thresholds, default=0) > 0)
    if paired:
        rules["rounds"] = ("1 with pairs", config.rounds == 1)
        rules["paired.colours"] = ("from 2 to 32", 2 <= config.paired.colours <= 32)
    tile = config.detector.train.imgsz
    rules["detector.train.imgsz"] = ("a multiple of 32, from 64 up", tile % 32 == 0 and tile >= 64)
    for name, (rule, holds) in rules.items():
        if not holds:
            raise InputError(f"The config's {name} is {fields[name]!r}, but must be {rule}.")


def detector_options(config: ConfigDict) -> dict[str, Any]:
    """The arguments of `detect` that a config gives."""
    options = {name: value for name, value in config.detector.items() if name not in ("mirror", "train")}
    return options | {"settings": config.detector.train.to_dict() | {"seed": config.seed}}


def may_download(config: ConfigDict) -> bool:
    """A config that fetches no weights for the detector fetches no others either."""
    return config.detector.weights in PUBLISHED
