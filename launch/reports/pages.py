"""What the reports share: one HTML file, with every picture inside it, in which users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ...data.folders import write_whole

CWSSIM_LINES = {0.5: "detectors suffer below", 0.6: "near real data above"}  # the paired paper's findings


def write_page(path: Path, template: str, **values: Any) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    write_whole(path, environment.get_template(template).render(**values).encode(errors="replace"))


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def new_chart(panels: int = 1) -> tuple[Figure, Any]:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    return figure, figure.subplots(1, panels)


def chart_uri(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return data_uri("image/png", png.getvalue())


def cwssim_chart(metrics: list[dict[str, float]]) -> str | None:
    """Held-out CW-SSIM over training, if it was logged: the mean, with bands for the deviation and the extremes."""
    figure, axes = new_chart()
    for name, label, colour in (("cwssim", "whole image", "C0"), ("cwssim_object", "objects", "C1")):
        if rows := [row for row in metrics if f"{name}/mean" in row]:
            steps = [row["step"] for row in rows]
            mean, std, low, high = (
                np.array([row[f"{name}/{key}"] for row in rows]) for key in ("mean", "std", "min", "max")
            )
            axes.plot(steps, mean, ".-", color=colour, label=label)
            axes.fill_between(steps, mean - std, mean + std, color=colour, alpha=0.15, linewidth=0)
            axes.fill_between(steps, low, high, color=colour, alpha=0.07, linewidth=0)
    if not axes.lines:
        return None
    for (level, meaning), style in zip(CWSSIM_LINES.items(), (":", "--"), strict=True):
        axes.axhline(level, color="0.3", linestyle=style, linewidth=1, label=f"the paper: {meaning} {level}")
    axes.set(xlabel="step", ylabel="CW-SSIM on held-out pairs", ylim=(0, 1))
    return chart_uri(figure)
