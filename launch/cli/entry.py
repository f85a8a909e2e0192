"""The `cad2real` program: parses flags, calls a command, and turns a user's mistake into a message."""

import contextlib
import importlib.metadata
import json
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from ... import data, launch
from ...data.errors import InputError, without_secrets
from ...translation.errors import TrainingError
from .commands import COMMANDS, Command, Flag

_DEFINE: dict[type, Any] = {bool: flags.DEFINE_bool, int: flags.DEFINE_integer, float: flags.DEFINE_float}


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("--help", "-h", "help"):
        print(_overview())
        return 0
    if name == "--version":
        print(f"cad2real {_version()}")
        return 0
    try:
        if name not in COMMANDS:
            raise InputError(f"There is no command {name!r}. The commands are {', '.join(COMMANDS)}.")
        if {"--help", "-h"} & set(arguments):
            print(_usage(name, COMMANDS[name]))
        else:
            _call(name, arguments)
    except BrokenPipeError:  # whoever read our output has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, TrainingError, OSError) as error:
        print(f"cad2real: {without_secrets(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\ncad2real: stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


def _call(name: str, arguments: list[str]) -> None:
    options = _parse(name, arguments)
    as_json = options.pop("json")
    _log_to_stderr()
    data.keep_freed_memory()
    with contextlib.nullcontext() if name == "watch" else contextlib.redirect_stdout(sys.stderr):
        outcome = COMMANDS[name].call(**options)
    if outcome:
        print(json.dumps(outcome.result) if as_json else "\n".join(outcome.lines))


def _flags(command: Command) -> dict[str, Flag]:
    return {**command.flags, "json": Flag(command.json_help, False)}


def _parse(name: str, arguments: list[str]) -> dict[str, Any]:
    command, values = COMMANDS[name], flags.FlagValues()
    fields = {argument[2:].partition("=")[0] for argument in arguments if argument.startswith("--config.")}
    overrides = {field: Flag("") for field in fields if "config" in command.flags}
    for flag, spec in (_flags(command) | overrides).items():
        define = _DEFINE.get(spec.kind or type(spec.default), flags.DEFINE_string)
        define(flag, spec.default, spec.help, flag_values=values)
    try:
        _, *paths = values([name, *arguments])
    except flags.Error as error:
        raise InputError(f"{str(error).rstrip('.')}. See `cad2real {name} --help`.") from None
    options = values.flag_values_dict()
    if missing := [
        f"--{flag}" for flag, spec in command.flags.items() if spec.required and options[flag] in (None, "")
    ]:
        raise InputError(f"{name} needs {' and '.join(missing)}. See `cad2real {name} --help`.")
    if len(paths) != command.takes_path:
        wanted = "one PATH" if command.takes_path else "flags only"
        raise InputError(f"{name} takes {wanted}, but was given {paths}. See `cad2real {name} --help`.")
    for flag, value in options.items():  # a shell leaves the ~ in --cad=~/parts as it is
        options[flag] = os.path.expanduser(value) if isinstance(value, str) else value  # noqa: PTH111
    changes = {field.removeprefix("config."): options.pop(field) for field in overrides}
    if options.get("config") or changes:
        options["config"] = launch.load_config(options["config"] or "default", changes)
    return options | ({"path": paths[0]} if paths else {})


def _log_to_stderr() -> None:
    log = logging.getLogger("cad2real")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS and Orbax narrate through it
    if not sys.stderr.isatty():
        os.environ.setdefault("TQDM_MININTERVAL", "30")  # a log file gets a line of progress now and then


def _version() -> str:
    try:
        return importlib.metadata.version("cad2real")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed, so of unknown version)"


def _overview() -> str:
    rows = [f"  {name:<10} {command.summary}" for name, command in COMMANDS.items()]
    more = "`cad2real COMMAND --help` lists its flags, and `cad2real --version` gives the version."
    return "\n".join(["Usage: cad2real COMMAND [FLAGS]", "", *rows, "", more])


def _usage(name: str, command: Command) -> str:
    rows = []
    for flag, spec in _flags(command).items():
        shows_default = spec.default not in (None, "") and not isinstance(spec.default, bool)
        note = " (required)" if spec.required else f" (default: {spec.default})" if shows_default else ""
        rows.append(f"  --{'no' * (spec.default is True) + flag:<11} {spec.help}{note}")
    return "\n".join([f"Usage: cad2real {name}{' PATH' * command.takes_path} [FLAGS]", command.summary, "", *rows])
