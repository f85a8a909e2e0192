"""`report.html`: one file, with every picture inside it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.dataset import Dataset, read_dataset
from ...data.drawing import class_colour, draw_boxes
from ...data.folders import read_json
from ...data.formats.images import decode, encode
from ...data.sample import Sample
from ...detection_bridge.confidence import CONFIDENCE
from ...detection_bridge.yolo.process import open_detector
from ...translation.journal import read_metrics
from .evaluation_report import Assessment, section_values
from .pages import chart_uri, cwssim_chart, data_uri, new_chart, write_page

_COLUMNS = 5
_PHOTOS = 6
_REJECTED = 4
_WORDS = {
    "renders": "the renders",
    "translated": "translations",
    "composited": "translated parts among the photos' scenery",
    "photos": "the photos",
    "labelled": "the labelled photos",
}


def write_report(workdir: Path, results: Mapping[str, Any], photos: Dataset, assessment: Assessment | None) -> None:
    classes = results["classes"]
    folders = {name: workdir / path for name, path in results["folders"].items()}
    renders = {frame.name: frame for frame in read_dataset(folders["renders"]).frames}
    gate = read_json(folders["translated"] / "gate.json")
    reasons = {
        entry["path"].removeprefix("images/").removesuffix(".png"): entry["reason"] for entry in gate["rejected"]
    }

    def picture(sample: Sample, longest: int = 280) -> str:
        return data_uri("image/jpeg", encode(draw_boxes(sample, classes, longest), ".jpg"))

    def pair(name: str, translation: Path) -> list[str]:
        render = renders[name].load()
        return [picture(render), picture(replace(render, image=decode(translation)))]

    kept = [frame.name for frame in read_dataset(folders["translated"]).frames if frame.name not in reasons][:_COLUMNS]
    detected = _detections(workdir / "detector.pt", photos)
    side = min(next(iter(renders.values())).size)
    metrics = read_metrics(folders["translator"])
    figures = {
        "cwssim": cwssim_chart(metrics),
        "results": results,
        "comparisons": _comparisons(results),
        "confidence": CONFIDENCE,
        "colours": {name: "#{:02x}{:02x}{:02x}".format(*class_colour(name, classes)) for name in classes},
        "curves": _curves(metrics, results["detector_rounds"]),
        "labelled_count": sum(frame.labelled for frame in photos.frames),
    }
    pictures = {
        "pairs": [pair(name, folders["translated"] / "images" / f"{name}.png") for name in kept],
        "closeups": [picture(_busiest(s, side, results["calibration"]["zoom"])) for _, s in detected[:_COLUMNS]],
        "detections": [(name, len(sample.names), picture(sample, 900)) for name, sample in detected],
        "rejected": [
            (name, reason, pair(name, folders["translated"] / "rejected" / f"{name}.jpg"))
            for name, reason in list(reasons.items())[:_REJECTED]
        ],
    }
    for name, shown in (("report.html", True), ("report-without-photos.html", False)):
        sections = section_values(assessment, shown) if assessment else None
        images = pictures if shown else dict.fromkeys(pictures, ())
        write_page(workdir / name, "run.html", evaluation=sections, **figures, **images)


def _detections(model: Path, photos: Dataset) -> list[tuple[str, Sample]]:
    detected = []
    with open_detector(model) as detector:
        for frame in photos.spread(_PHOTOS):
            image = frame.load().image
            found = detector(image, CONFIDENCE, detector.zoom)
            detected.append((frame.name, Sample(image, boxes=found.boxes, names=found.names)))
    return detected


def _busiest(photo: Sample, side: int, zoom: float) -> Sample:
    """The tile with the most parts, at the renders' scale."""
    return max(photo.zoomed(zoom).tiles(side), key=lambda tile: len(tile.names))


def _comparisons(results: Mapping[str, Any]) -> list[str]:
    """How the delivered detector compares with each other arm, in words."""
    uses, comparisons = results["trained_on"], []
    for arm, gain in results["gains"].items():
        if uses[arm] == uses[results["chosen"]]:  # they are one detector
            continue
        low, high = gain["interval"]
        effect = "helped" if low > 0 else "did harm" if high < 0 else "made no clear difference"
        added = " and ".join(_WORDS[use] for use in uses[results["chosen"]] if use not in uses[arm]) or "fewer sources"
        base, amount = " and ".join(_WORDS[use] for use in uses[arm]), f"{gain['map50']:+.3f} mAP50"
        comparisons.append(f"Against {base} alone, training on {added} {effect}: {amount} ({low:+.3f} to {high:+.3f}).")
    return comparisons


def _curves(metrics: Sequence[Mapping[str, float]], rounds: Sequence[Mapping[str, Any]]) -> str:
    figure, (translator, detector) = new_chart(2)
    for name in sorted(
        key for key in metrics[0] if key not in ("step", "images_per_s", "generator") and "/" not in key
    ):
        translator.plot([row["step"] for row in metrics], [row[name] for row in metrics], label=name, linewidth=1)
    starts = np.cumsum([0, *(entry["updates"] for entry in rounds)])
    for name, label, colour in (("box", "box", "C0"), ("cls", "class", "C1")):
        for number, entry in enumerate(rounds):
            values = entry["losses"][name]
            updates = np.linspace(starts[number], starts[number + 1], len(values) + 1)[1:]
            detector.plot(updates, values, ".-", color=colour, label=None if number else label, linewidth=1)
    for axes, title, unit in ((translator, "Translator", "step"), (detector, "Detector, round by round", "update")):
        axes.set(title=title, xlabel=unit, ylabel="loss", ylim=0)
    return chart_uri(figure)
