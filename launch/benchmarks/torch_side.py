"""PyTorch's side of `bench`."""

import logging
from typing import Any

import torch

from ...data.processes import keep_freed_memory
from .timing import Case, figures, measure
from .torch_steps import Baseline

log = logging.getLogger(__name__)


def time_baseline(case: Case, platform: str, tuned: bool) -> dict[str, Any]:
    """The tuned baseline is the fastest of its eager forms and its compiled one."""
    layouts = (False, True) if tuned else (False,)  # channels-last is not always faster: instance norm converts it back
    timings = [_time_form(case, platform, tuned, channels_last=last, compiled=False) for last in layouts]
    try:
        timings += [_time_form(case, platform, tuned, channels_last=True, compiled=True)] if tuned else []
    except Exception as error:  # it may lack a C++ compiler, or fail its own checks in the code that it made
        log.warning("torch.compile failed, so torch_tuned is eager. %s: %.300s", type(error).__name__, error)
    return max(timings, key=lambda timing: timing["images_per_s"])


def _time_form(case: Case, platform: str, tuned: bool, **form: bool) -> dict[str, Any]:
    device = "cuda" if platform == "gpu" else "cpu"
    torch.backends.cudnn.benchmark = True
    if tuned:  # it gets our allocator settings too
        keep_freed_memory()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    baseline = Baseline(case.config, device, tuned, **form)
    given = {name: torch.from_numpy(images) for name, images in case.batch().items()}

    def take_a_step() -> None:
        batch = {domain: baseline.to_input(given[domain]) for domain in ("source", "real")}
        batch |= {"instances": given["regions"].to(device)[:, None, ..., 0]} if "regions" in given else {}
        baseline.step(batch | {"noise": torch.randn_like(batch["source"][:, :1])})
        if device == "cuda":
            torch.cuda.synchronize()

    timing = measure(take_a_step if case.trains else lambda: baseline.translate(given["source"]))
    return figures(case, *timing, torch.cuda.max_memory_allocated() if device == "cuda" else None) | form
