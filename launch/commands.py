"""Each command: its flags, and the one call that it makes. Nothing heavy is imported until a command runs."""

import json
import logging
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .. import data, detection_bridge, launch
from ..data.errors import InputError
from ..detection_bridge.confidence import CONFIDENCE

log = logging.getLogger(__name__)


class Flag(NamedTuple):
    help: str
    default: Any = None  # its type is the flag's; None is an optional string
    required: bool = False


class Outcome(NamedTuple):
    result: Any  # printed with --json
    lines: list[str]  # printed without


class Command(NamedTuple):
    summary: str
    flags: Mapping[str, Flag]
    call: Callable[..., Outcome | None]
    takes_path: bool = False


def _numbers(flag: str, text: str, separator: str = ",") -> Any:
    """Two numbers, or one that stands for both."""
    try:
        first, *rest = map(float, text.lower().split(separator))
        (second,) = rest or [first]
        return (int(first), int(second)) if separator == "x" else (first, second)
    except (ValueError, OverflowError):
        raise InputError(
            f"--{flag}={text} is not understood. Give one number, or two joined by {separator!r}."
        ) from None


def _scores(results: Mapping[str, Any]) -> list[str]:
    lines = [f"{arm}: mAP50 {s['map50']:.3f}, mAP50-95 {s['map50_95']:.3f}" for arm, s in results["arms"].items()]
    return lines or ["Accuracy is unmeasured: no --test photos were given."]


def _finished(results: Mapping[str, Any], workdir: str) -> Outcome:
    files = [f"Detector: {Path(workdir, 'detector.pt')}", f"Report: {Path(workdir, 'report.html')}"]
    return Outcome(results, [*filter(None, [results["notice"]]), *_scores(results), *files])


def _run(config: Any, part_px: str | None, units: str, **folders: Any) -> Outcome:
    if folders["source"] and (part_px or units):
        raise InputError("--part_px and --units apply to --cad. Renders from --source are used as they are.")
    fixed = {"render.part_px": _numbers("part_px", part_px), "scout.measures_size": False} if part_px else {}
    config = launch.load_config(config, fixed | ({"render.units": units} if units else {}))
    return _finished(launch.run(config=config, **folders), folders["workdir"])


def _demo(config: Any, workdir: str) -> Outcome:
    return _finished(launch.demo(workdir, config), workdir)


def _inspect(path: str, **options: Any) -> Outcome:
    from .inspection import describe

    found = launch.inspect(path, **options)
    hint = ["To see the boxes on a contact sheet, add --sheet=sheet.png."] * (
        "images" in found and not options["sheet"]
    )
    return Outcome(found, [*describe(found), *hint])


def _render(size: str, part_px: str | None, elevation: str | None, **options: Any) -> Outcome:
    ranges = {name: _numbers(name, text) for name, text in (("part_px", part_px), ("elevation", elevation)) if text}
    out = data.render(size=_numbers("size", size, "x"), **ranges, **options)
    return Outcome({"out": str(out), "count": options["count"]}, [f"{options['count']} renders are in {out}."])


def _train(**options: Any) -> Outcome:
    workdir = launch.train(**options)
    return Outcome({"workdir": str(workdir), "steps": options["config"].steps}, [f"The translator is in {workdir}."])


def _translate(**options: Any) -> Outcome:
    gate = launch.translate(**options)
    counts = f"Kept {gate['kept']} translations ({gate['unchecked']} unchecked) and rejected {len(gate['rejected'])}."
    return Outcome(gate, [counts, f"The dataset is in {options['out']}."])


def _detect(config: Any, train: str, workdir: str, **options: Any) -> Outcome:
    folders = [train] if Path(train).exists() else train.split(",")
    detector, settings = config.detector, config.detector.train.to_dict() | {"seed": config.seed}
    results = detection_bridge.detect(
        folders, workdir, settings=settings, updates=detector.updates, weights=detector.weights, **options
    )
    for problem in results["problems"]:
        log.warning("%s", problem)
    return Outcome(results, [*_scores(results), f"Detector: {Path(workdir, 'detector.pt')}"])


def _watch(**options: Any) -> None:
    times = []
    for line in detection_bridge.watch(**options):
        print(json.dumps(line), flush=True)
        times.append(line["ms"])
    slow = sorted(times)[int(0.95 * len(times))]
    log.info("%d frames: median %.1f ms, 95th percentile %.1f ms.", len(times), statistics.median(times), slow)


def _bench(**options: Any) -> Outcome:
    from .benchmark import describe

    results = launch.bench(**options)
    return Outcome(results, list(describe(results)))


def _needed(help_text: str) -> Flag:
    return Flag(help_text, required=True)


def _config(default: str | None) -> Flag:
    return Flag("a recipe's name or a config file; --config.a.b=v overrides a field", default)


_CAD = "a CAD file, a folder of them (one class each), or a folder of class folders"
_WORKDIR = _needed("where the results go; the same command resumes from it")
_TEST = Flag("labelled photos, which are only ever scored")
_IMAGES = Flag("the pictures, if they lie apart from their labels")
_UNITS = Flag("the unit of CAD files that state none: mm, cm, m, in, or FILE=UNIT,...", "")
_PART_PX = "LOW,HIGH: the length in pixels of a typical part"

COMMANDS = {
    "run": Command(
        "CAD files and photos to a detector and a report.",
        {
            "cad": Flag(_CAD),
            "source": Flag("labelled renders, in place of --cad"),
            "real": _needed("photos from the camera; they need no labels"),
            "test": _TEST,
            "images": _IMAGES,
            "workdir": _WORKDIR,
            "part_px": Flag(f"{_PART_PX} in the photos; measured if not given"),
            "units": _UNITS,
            "config": _config("default"),
        },
        _run,
    ),
    "demo": Command(
        "`run` on stand-in parts and photos that it makes itself.",
        {"workdir": _WORKDIR, "config": _config("demo")},
        _demo,
    ),
    "inspect": Command(
        "Shows what is read in a dataset or CAD path, and what is wrong with it.",
        {
            "images": _IMAGES,
            "sheet": Flag("a .png or .jpg file to write a contact sheet with boxes to"),
            "units": _UNITS,
        },
        _inspect,
        takes_path=True,
    ),
    "render": Command(
        "CAD files to labelled images and masks.",
        {
            "cad": _needed(_CAD),
            "out": _needed("a new folder"),
            "count": Flag("how many images", 1000),
            "size": Flag("their side, or WIDTHxHEIGHT", "256"),
            "look": Flag("plain or randomized", "randomized"),
            "real": Flag("photos to take backdrops from"),
            "part_px": Flag(f"{_PART_PX}; a wide range if not given"),
            "elevation": Flag("LOW,HIGH: the camera's angle above the floor, in degrees"),
            "units": _UNITS,
            "seed": Flag("the same seed gives the same images", 0),
        },
        _render,
    ),
    "train": Command(
        "Trains a translator from renders to the look of photos.",
        {"source": _needed("renders"), "real": _needed("photos"), "workdir": _WORKDIR, "config": _config("default")},
        _train,
    ),
    "translate": Command(
        "Translates renders at full size, and checks that their labels still fit.",
        {
            "model": _needed("the --workdir of `train`"),
            "source": _needed("renders"),
            "out": _needed("a new folder"),
            "gate": Flag("keep every translation, unchecked", True),
        },
        _translate,
    ),
    "detect": Command(
        "Trains a detector on labelled folders, and scores it.",
        {
            "train": _needed("labelled folders, as A,B"),
            "test": _TEST,
            "images": _IMAGES,
            "workdir": _WORKDIR,
            "config": _config("default"),
        },
        _detect,
    ),
    "watch": Command(
        "Runs a detector on a folder or video, and prints one JSON line a frame.",
        {
            "model": _needed("a detector.pt"),
            "source": _needed("a folder of images, or a video"),
            "confidence": Flag("the lowest score to report", CONFIDENCE),
            "out": Flag("a new folder for the frames with their boxes drawn"),
        },
        _watch,
    ),
    "bench": Command(
        "Measures the throughput of training and translation.",
        {
            "config": _config(None),
            "against": Flag("torch: also time the same networks in PyTorch"),
            "tuned": Flag("skip PyTorch's tuned form, which takes minutes to compile", True),
        },
        _bench,
    ),
}
