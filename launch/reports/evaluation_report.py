"""`evaluate`'s report. Its sections are the macros of `evaluation_sections.html`, which `run`'s report can call too."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...data.drawing import draw_box
from ...data.formats.images import encode
from ...data.frames import Frame
from ...data.instances import Instances
from ...detection_bridge.mistakes import Comparison, compare
from .pages import chart_uri, data_uri, new_chart, write_page

_PHOTOS = 6
_PHOTO_SIDE = 900
_CONFUSIONS = 5
_COLOURS = {
    "right": (48, 209, 88),
    "missed": (255, 90, 80),
    "false alarm": (255, 214, 10),
    "wrong class": (214, 140, 255),
    "ignore region": (190, 190, 190),
}


class Assessment(NamedTuple):
    results: dict[str, Any]  # `evaluate`'s JSON
    found: Sequence[Instances]
    frames: Sequence[Frame]


def write_report(path: Path, assessment: Assessment, model: str, photos: bool = True) -> None:
    write_page(path, "evaluation.html", model=model, evaluation=section_values(assessment, photos))


def section_values(assessment: Assessment, photos: bool = True) -> dict[str, Any]:
    """The argument of each macro. Without `photos`, it holds no pixel of any."""
    results, found, frames = assessment
    compared = [compare(ours, frame, results["confidence"]) for ours, frame in zip(found, frames, strict=True)]
    worst = sorted(compared, key=lambda photo: -photo.misses - photo.false_alarms)[:_PHOTOS]
    return results | {
        "right": sum(int(photo.right.sum()) for photo in compared),
        "in_use": next(row for row in results["thresholds"] if row["confidence"] == results["confidence"]),
        "fewest_mistakes": min(
            results["thresholds"], key=lambda r: r["misses_per_frame"] + r["false_alarms_per_frame"]
        ),
        "confusions": _commonest_confusions(**results["confusion"]),
        "photos": [(photo, _picture(photo)) for photo in worst] if photos else [],
        "colours": {meaning: "#{:02x}{:02x}{:02x}".format(*colour) for meaning, colour in _COLOURS.items()},
        "chart": _threshold_chart(results["thresholds"], results["confidence"]),
    }


def _commonest_confusions(classes: Sequence[str], matrix: Sequence[Sequence[int]]) -> list[tuple[str, str, int]]:
    pairs = [(a, b, matrix[i][j]) for i, a in enumerate(classes) for j, b in enumerate(classes) if i != j]
    return sorted((pair for pair in pairs if pair[2]), key=lambda pair: -pair[2])[:_CONFUSIONS]


def _picture(photo: Comparison) -> str:
    """Mistakes are drawn last, so that nothing covers them."""
    zoom = _PHOTO_SIDE / max(photo.frame.size)
    shown = photo.frame.load().zoomed(zoom)
    image = shown.image.copy()
    for region in shown.ignored:
        draw_box(image, region, _COLOURS["ignore region"])
    for box, name, _ in zip(*photo.found.select(photo.right), strict=True):
        draw_box(image, box * zoom, _COLOURS["right"], name)
    for box, name, score, label in zip(*photo.found.select(~photo.right), photo.label[~photo.right], strict=True):
        if label < 0:
            draw_box(image, box * zoom, _COLOURS["false alarm"], f"{name} {score:.2f}", bold=True)
        else:
            draw_box(image, box * zoom, _COLOURS["wrong class"], f"{shown.names[label]} as {name}", bold=True)
    for label in photo.unseen:
        draw_box(image, shown.boxes[label], _COLOURS["missed"], shown.names[label], bold=True)
    return data_uri("image/jpeg", encode(np.ascontiguousarray(image), ".jpg"))


def _threshold_chart(rows: Sequence[Mapping[str, float]], confidence: float) -> str:
    figure, axes = new_chart()
    for key, label, colour in (("misses_per_frame", "misses", "C3"), ("false_alarms_per_frame", "false alarms", "C1")):
        axes.plot([row["confidence"] for row in rows], [row[key] for row in rows], ".-", color=colour, label=label)
    axes.axvline(confidence, color="0.3", linestyle=":", linewidth=1, label="in use")
    axes.set(xlabel="confidence threshold", ylabel="per frame", ylim=0)
    return chart_uri(figure)
