"""A study's results over its seeds, and its `report.html`."""

import collections
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from ...detection_bridge.evaluation import interval
from ..stages.inception_features import BACKBONE
from .pages import chart_uri, cwssim_chart, new_chart, write_page

_METRICS = ("map50", "map50_95", "precision", "recall", "f1")


def summarise(config: ConfigDict, jobs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Means over the seeds, with `spread` their standard deviation, which is None for one seed."""
    arms, translators = (collections.defaultdict[str, list[Any]](list) for _ in range(2))
    seconds = collections.Counter[str]()
    for job in jobs:
        (translators if job["group"] == "translators" else arms)[job["name"]].append(job)
        seconds.update(job.get("seconds", {}))
    scores = {name: _arm(arms[name]) for name in sorted(arms, key=_numbers_in_order)}
    return {
        "chosen": config.study.chosen,
        "arms": scores,
        "gap_closed": _gap_closed({name: arm["map50"] for name, arm in scores.items()}),
        "translators": {name: _mean([job["scores"] for job in seeds]) for name, seeds in translators.items()},
        "started_from": sorted({job["started_from"] for job in jobs if "started_from" in job}),
        "backbone": BACKBONE,
        "cwssim": next((job["curve"] for job in jobs if job.get("curve")), []),
        "seeds": list(config.study.seeds),
        "seconds": {stage: round(total, 1) for stage, total in seconds.items()},
    }


def _gap_closed(map50: Mapping[str, float]) -> dict[str, float]:
    """For each other arm, its share of the way from `plain` to `real`. It is empty if `real` is not the better."""
    if not {"plain", "real"} <= map50.keys() or (gap := map50["real"] - map50["plain"]) <= 0:
        return {}
    return {name: (score - map50["plain"]) / gap for name, score in map50.items() if name not in ("plain", "real")}


def _numbers_in_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def _mean(values: Sequence[Any]) -> Any:
    if isinstance(values[0], Mapping):
        return {key: _mean([value[key] for value in values]) for key in values[0] if all(key in v for v in values)}
    return np.mean(values, axis=0).tolist()


def _arm(seeds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    splits = _mean([job["splits"] for job in seeds])
    by_seed = {name: [job["splits"]["test"][name] for job in seeds] for name in _METRICS}
    held_out = [row for job in seeds for row in job.get("curve", ()) if row["step"] == job["step"]]
    objects = [row["cwssim_object/mean"] for row in held_out if "cwssim_object/mean" in row]
    return splits["test"] | {
        "map50_interval": interval(np.mean([job["resampled"] for job in seeds], axis=0)),
        "spread": {name: float(np.std(row, ddof=1)) if len(row) > 1 else None for name, row in by_seed.items()},
        "by_seed": by_seed,
        "map50_by_split": {name: splits[name]["map50"] for name in ("train", "val", "test") if name in splits},
        "images": seeds[0].get("images", {}),
        "cwssim_object": _mean(objects) if objects else None,
    }


def write_study_report(workdir: Path, results: Mapping[str, Any]) -> None:
    charts = {"ratios": _ratio_chart(results["arms"]), "cwssim": cwssim_chart(results["cwssim"])}
    write_page(workdir / "report.html", "study.html", results=results, metrics=_METRICS, **charts)


def _ratio_chart(arms: Mapping[str, Any]) -> str | None:
    """mAP at each IoU over the ratio of photos to synthetic images, for each source that several arms mix in."""
    points = collections.defaultdict(list)
    for arm in arms.values():
        if len(images := arm["images"]) == 2 and "real" in images:
            (source,) = images.keys() - {"real"}
            points[source].append((images["real"] / images[source], arm["map_by_iou"]))
    curves = {source: sorted(row) for source, row in points.items() if len(row) > 1}
    if not curves:
        return None
    figure, _ = new_chart(len(curves))
    for axes, (source, row) in zip(figure.axes, curves.items(), strict=True):
        for index in range(0, 10, 2):
            axes.plot(
                [ratio for ratio, _ in row],
                [by_iou[index] for _, by_iou in row],
                ".-",
                label=f"IoU {0.5 + index / 20:.1f}",
            )
        axes.set(xlabel=f"photos for each {source} image", ylabel="mAP", ylim=(0, 1))
    return chart_uri(figure)
