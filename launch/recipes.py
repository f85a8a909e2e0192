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
from ..data.errors import InputError

_SOURCES = ("renders", "translated", "photos")
_POSITIVE = ["steps", "batch_size", "checkpoint_every", "log_every", "learning_rate", "rounds", "scout.updates"]
_POSITIVE += ["detector.updates", "detector.train.batch", "model.width", "model.growth", "model.discriminator_width"]
_CHOICES = {
    "method": ("anchored", "cycle"),
    "compute": ("auto", "plain"),
    "model.gan_loss": ("log", "least_squares"),
    "model.ssim": ("windowed", "whole_image"),
}


def recipe_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(configs.__path__)]


def load_config(recipe: str | Path | ConfigDict = "default", overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A locked copy of the config. `overrides` maps dotted fields to values, or to their text as on a command line."""
    config = ConfigDict(_recipe(recipe).to_dict()).lock()
    for name, value in (overrides or {}).items():
        fields = _fields(config)
        if name not in fields and name.startswith("detector.train."):  # Ultralytics checks these
            with config.unlocked():
                config.detector.train[name.removeprefix("detector.train.")] = yaml.safe_load(str(value))
            continue
        if name not in fields:
            close = difflib.get_close_matches(name, fields, n=1)
            hint = f"Did you mean {close[0]}?" if close else "docs/recipes.md lists the fields."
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
    if recipe in recipe_names():
        return importlib.import_module(f"{configs.__name__}.{recipe}").get_config()
    if not Path(recipe).is_file():
        raise InputError(f"The config {recipe} is neither a file nor one of the recipes: {', '.join(recipe_names())}.")
    try:
        return runpy.run_path(str(recipe))["get_config"]()
    except Exception as error:
        raise InputError(f"{recipe} must be Python with a working get_config(), but gave {error!r}.") from error


def _fields(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in config.items():
        fields |= _fields(value, f"{prefix}{name}.") if isinstance(value, ConfigDict) else {prefix + name: value}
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
    fields, known = _fields(config), _fields(_recipe("rdb_cyclegan" if config.get("method") == "cycle" else "default"))
    for name in sorted(fields.keys() ^ known.keys()):
        if not name.startswith(("arms.", "detector.train.")):  # a config may add arms, and any setting of Ultralytics
            raise InputError(f"The config {'lacks the' if name in known else 'has an unknown'} field {name}.")
    rules = {name: ("above 0", fields[name] > 0) for name in _POSITIVE}
    rules |= {n: (f"one of {options}", fields[n] in options) for n, options in _CHOICES.items() if n in fields}
    rules |= {f"arms.{a}": (f"among {_SOURCES}", set(uses) <= set(_SOURCES)) for a, uses in config.arms.items()}
    rules["chosen"] = (
        "an arm with renders or translations",
        bool(set(config.arms.get(config.chosen, ())) - {"photos"}),
    )
    rules["seed"] = ("0 or more", config.seed >= 0)
    rules["crop"] = ("a multiple of 8, from 32 up", config.crop % 8 == 0 and config.crop >= 32)
    tile = config.detector.train.imgsz
    rules["detector.train.imgsz"] = ("a multiple of 32, from 64 up", tile % 32 == 0 and tile >= 64)
    for name, (rule, holds) in rules.items():
        if not holds:
            raise InputError(f"The config's {name} is {fields[name]!r}, but must be {rule}.")
