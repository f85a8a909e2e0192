"""Each command: its flags, and the one call that it makes. Nothing heavy is imported until a command runs."""

import collections
import contextlib
import itertools
import json
import logging
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ... import data, detection_bridge, launch
from ...data.errors import InputError, log_problems

log = logging.getLogger(__name__)


class Flag(NamedTuple):
    help: str
    default: Any = None  # its type is the flag's; None is an optional string
    required: bool = False
    kind: type | None = None  # of a flag that has no default and is no string


class Outcome(NamedTuple):
    result: Any  # printed with --json
    lines: list[str]  # printed without


class Command(NamedTuple):
    summary: str
    flags: Mapping[str, Flag]
    call: Callable[..., Outcome | None]
    takes_path: bool = False
    json_help: str = "print one JSON object on stdout, and nothing else there"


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
    if previous := results.get("previous"):
        gain = f", against which the new one scores {previous['gain']['map50']:+.3f} mAP50" if previous["gain"] else ""
        files.append(f"The earlier detector: {Path(workdir, previous['file'])}{gain}")
    return Outcome(results, [*filter(None, [results["notice"]]), *_scores(results), *files])


def _run(config: Any, part_px: str | None, units: str, **folders: Any) -> Outcome:
    if folders["source"] and (part_px or units):
        raise InputError("--part_px and --units apply to --cad. Renders from --source are used as they are.")
    fixed = {"render.part_px": _numbers("part_px", part_px), "camera.measures_scale": False} if part_px else {}
    config = launch.load_config(config, fixed | ({"render.units": units} if units else {}))
    return _finished(launch.run(config=config, **folders), folders["workdir"])


def _demo(config: Any, workdir: str) -> Outcome:
    return _finished(launch.demo(workdir, config), workdir)


def _study(others: str | None, **options: Any) -> Outcome:
    folders = (
        {name: folder for name, _, folder in (entry.partition("=") for entry in others.split(","))} if others else {}
    )
    if not all(folders.values()):
        raise InputError(f"--others={others} is not understood. Give NAME=FOLDER, or several joined by commas.")
    results = launch.study(others=folders, **options)
    if "waiting" in results:
        return Outcome(results, [f"This shard is done. {results['waiting']} jobs of the others are not."])
    scores = _scores(results) if results["arms"] else []
    return Outcome(results, [*scores, f"Report: {Path(options['workdir'], 'report.html')}"])


def _inspect(path: str, **options: Any) -> Outcome:
    from ..stages.inspection import describe

    found = launch.inspect(path, **options)
    hint = ["To see the boxes on a contact sheet, add --sheet=sheet.png."] * (
        "images" in found and not options["sheet"]
    )
    return Outcome(found, [*describe(found), *hint])


def _render(size: str, part_px: str | None, elevation: str | None, **options: Any) -> Outcome:
    ranges = {name: _numbers(name, text) for name, text in (("part_px", part_px), ("elevation", elevation)) if text}
    out = data.render(size=_numbers("size", size, "x"), **ranges, **options)
    count = sum(1 for _ in (out / "images").rglob("*.png"))
    return Outcome({"out": str(out), "count": count}, [f"{count} renders are in {out}."])


def _train(**options: Any) -> Outcome:
    workdir = launch.train(**options)
    return Outcome({"workdir": str(workdir), "steps": options["config"].steps}, [f"The translator is in {workdir}."])


def _translate(**options: Any) -> Outcome:
    gate = launch.translate(**options)
    counts = f"Kept {gate['kept']} translations ({gate['unchecked']} unchecked) and rejected {len(gate['rejected'])}."
    return Outcome(gate, [counts, f"The dataset is in {options['out']}."])


def _detect(config: Any, train: str, workdir: str, **options: Any) -> Outcome:
    folders = [train] if Path(train).exists() else train.split(",")
    results = detection_bridge.detect(folders, workdir, **launch.detector_options(config), **options)
    log_problems(results["problems"])
    return Outcome(results, [*_scores(results), f"Detector: {Path(workdir, 'detector.pt')}"])


def _score(metrics: str, **options: Any) -> Outcome:
    results = launch.score(metrics=[name.strip().lower().replace("-", "") for name in metrics.split(",")], **options)
    log_problems(results["problems"])
    form = "{}: mean {mean:.4f}, deviation {std:.4f}, from {min:.4f} to {max:.4f}"
    lines = [form.format(name, **row) for name, row in results.items() if isinstance(row, dict)]
    lines += [f"{name}: {results[name]:.4f} ({results['backbone']})" for name in ("fid", "kid") if name in results]
    return Outcome(results, lines)


def _evaluate(**options: Any) -> Outcome:
    results = launch.evaluate(**options)
    log_problems(results["problems"])
    lines = [
        "mAP50 {map50:.3f}, mAP50-95 {map50_95:.3f} on {test_photos} photos.",
        "At confidence {confidence:g}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}.",
        "A photo's count is off by {count_error:.2f} on average.",
    ]
    report = f"Report: {Path(options['out'], 'report.html')}" if options["out"] else "For a report, add --out=FOLDER."
    return Outcome(results, [*(line.format(**results) for line in lines), report])


def _calibrate(**options: Any) -> Outcome:
    plane = detection_bridge.calibrate(**options)
    found = "Found {}×{} inner corners, which fit a plane to {:.2f} mm.".format(*plane["corners"], plane["error_mm"])
    origin = "The origin is the corner at pixel {:.0f}, {:.0f}.".format(*plane["origin_px"])
    return Outcome(plane, [found, origin, f"The plane is in {options['out']}."])


def _watch(count_line: str | None, **options: Any) -> None:
    """A camera has no last frame, so Ctrl-C and SIGTERM are its ordinary end."""
    try:
        options["count_line"] = None if count_line is None else [float(number) for number in count_line.split(",")]
    except ValueError:
        raise InputError(f"--count_line={count_line} is not understood. Give x1,y1,x2,y2 in pixels.") from None
    counts = collections.Counter[float]()  # by latency, so that weeks of frames take no room
    endless, before = detection_bridge.is_stream(options["source"]), signal.getsignal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, signal.default_int_handler if endless else before)
    line: dict[str, Any] = {}
    try:
        with contextlib.closing(detection_bridge.watch(**options)) as lines:
            for line in lines:
                print(json.dumps(line), flush=True)
                counts.update([line["ms"]] if "ms" in line else [])
    except KeyboardInterrupt:
        if not endless:
            raise
        if count_line and "counts" not in line:
            print(json.dumps({"counts": line.get("counted", {})}), flush=True)
    finally:
        signal.signal(signal.SIGTERM, before)
    if total := counts.total():
        below = list(zip(sorted(counts), itertools.accumulate(counts[ms] for ms in sorted(counts)), strict=True))
        median, slow = (next(ms for ms, count in below if count >= share * total) for share in (0.5, 0.95))
        log.info("%d frames: median %.1f ms, 95th percentile %.1f ms.", total, median, slow)


def _export(**options: Any) -> Outcome:
    out = detection_bridge.export(**options)
    return Outcome({"out": str(out)}, [f"The detector is in {out}."])


def _bench(cases: str | None, **options: Any) -> Outcome:
    from ..benchmarks.comparison import CASES, describe

    results = launch.bench(cases=cases.split(",") if cases else CASES, **options)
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
_SHARD = Flag("I/N: do only share I of N, counted from 0, in a folder of its own in --out")
_DETECTOR = _needed("a detector.pt, or its ONNX export")
_CONFIDENCE = Flag("the lowest score that counts; by default the detector's own", kind=float)
_ZOOM = Flag("scale each frame by this for the network; by default the detector's own scale", kind=float)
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
            "poses": Flag("a BOP scene: renders its frames plain, at their poses, size and names"),
            "new_poses": Flag("with --poses, renders this many arrangements near the scene's instead", 0),
            "shard": _SHARD,
        },
        _render,
    ),
    "train": Command(
        "Trains a translator from renders to the look of photos.",
        {
            "source": _needed("renders"),
            "real": _needed("photos"),
            "workdir": _WORKDIR,
            "config": _config("default"),
            "process": Flag("I/N: this is process I of N, one on each node"),
            "coordinator": Flag("HOST:PORT of process 0"),
        },
        _train,
    ),
    "translate": Command(
        "Translates renders at full size, and checks that their labels still fit.",
        {
            "model": _needed("the --workdir of `train`"),
            "source": _needed("renders"),
            "out": _needed("a new folder"),
            "gate": Flag("keep every translation, unchecked", True),
            "lighting": Flag("a photo, best with no parts in view, whose light a paired translator gives every image"),
            "step": Flag("the checkpoint to use; 0 is the newest", 0),
            "shard": _SHARD,
        },
        _translate,
    ),
    "score": Command(
        "Measures how like a reference some images are.",
        {
            "images": _needed("an image or a folder"),
            "reference": _needed("the same; pairs are matched by file name"),
            "metrics": Flag("any of ssim, psnr, cwssim (on pairs), fid and kid (on sets)", "ssim,psnr,cwssim"),
            "equalise": Flag("equalise the histograms of each pair", False),
            "match_colours": Flag("give each image the mean and spread of its reference's colours", False),
            "camera": Flag("a JSON file with camera_matrix and distortion, to undistort each pair"),
            "backbone": Flag("Inception's model.safetensors, or its folder; fetched once if not given"),
        },
        _score,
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
    "study": Command(
        "Trains a grid of arms and seeds with equal updates, and compares them.",
        {
            "config": _config("default_study_small"),
            "cad": _needed(_CAD),
            "real": _needed("the training photos, with the labels that some arms may use"),
            "test": _needed(_TEST.help),
            "val": Flag("more labelled photos to score on"),
            "others": Flag("NAME=FOLDER,...: other tools' translations of the study's renders"),
            "workdir": _WORKDIR,
            "shard": Flag("I/N: do only share I of N of the jobs, counted from 0"),
        },
        _study,
    ),
    "evaluate": Command(
        "Scores a detector on labelled photos, with no training.",
        {
            "model": _DETECTOR,
            "test": _needed("labelled photos that it was not trained on"),
            "images": _IMAGES,
            "out": Flag("a folder for report.html and results.json"),
            "photos": Flag("leave the test photos out of the report", True),
            "confidence": _CONFIDENCE,
            "zoom": _ZOOM,
        },
        _evaluate,
    ),
    "watch": Command(
        "Runs a detector on a folder, a video or a camera, and prints one JSON line a frame.",
        {
            "model": _DETECTOR,
            "source": _needed("a folder of images, a video, an rtsp:// or http:// address, or a webcam's number"),
            "frames": Flag("end after this many; 0 is no limit", 0),
            "confidence": _CONFIDENCE,
            "zoom": _ZOOM,
            "out": Flag("a folder, or a new .mp4 or .avi file, for the frames with their boxes drawn"),
            "count_line": Flag("x1,y1,x2,y2: track the parts, and count each once as it crosses this line"),
            "plane": Flag("a file from `calibrate`, to give each part's place in millimetres"),
        },
        _watch,
        json_help="changes nothing: the output is always one JSON line a frame",
    ),
    "calibrate": Command(
        "Maps pixels to millimetres on the table, from one photo of a chessboard.",
        {
            "image": _needed("a frame from the camera, with a printed chessboard lying flat in it"),
            "square_mm": Flag("the side of one square, as printed", required=True, kind=float),
            "out": _needed("the JSON file to write, for `watch --plane`"),
        },
        _calibrate,
    ),
    "export": Command(
        "Writes a detector as ONNX, for an edge device.",
        {
            "model": _needed("a detector.pt"),
            "format": Flag("the only one", "onnx"),
            "out": Flag("the file; by default beside the model"),
            "standalone": Flag("put the scaling and NMS in the file, so that ONNX Runtime alone gives boxes", False),
            "confidence": _CONFIDENCE,
        },
        _export,
    ),
    "bench": Command(
        "Measures the throughput of training and translation.",
        {
            "config": _config(None),
            "against": Flag("torch: also time the same networks in PyTorch"),
            "tuned": Flag("skip PyTorch's tuned form, which takes minutes to compile", True),
            "cases": Flag("any of rdb_cyclegan, cyclegan, default, pix2pixhd and translate; all if not given"),
            "estimate": Flag("only compile the config's step, and give its memory and what devices exchange", False),
        },
        _bench,
    ),
}
