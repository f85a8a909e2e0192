"""A case to time, and the clock and memory gauge that both sides use."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_WARM_UP = 3  # PyTorch compiles, warms up and records a CUDA graph in one call each
_MIN_REPEATS, _MIN_SECONDS = 5, 4.0


class Case(NamedTuple):
    name: str
    config: dict[str, Any]
    shape: tuple[int, int, int]  # batch, height, width
    trains: bool = True

    def batch(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        batch = {domain: rng.integers(0, 256, (*self.shape, 3), np.uint8) for domain in ("source", "real")}
        return batch | ({"regions": rng.integers(0, 4, (*self.shape, 2), np.uint8)} if "paired" in self.config else {})


def measure(call: Callable[[], Any]) -> tuple[float, float]:
    """The median seconds of a call, which must wait for the device, and what the first call took beyond that."""
    seconds: list[float] = []
    while len(seconds) < _WARM_UP + _MIN_REPEATS or sum(seconds[_WARM_UP:]) < _MIN_SECONDS:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    median = statistics.median(seconds[_WARM_UP:])
    return median, max(seconds[0] - median, 0)


def figures(case: Case, seconds: float, compiling: float, device_bytes: int | None) -> dict[str, Any]:
    """Peak memory is the device's or, for a CPU, the whole process's, with its compiler."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = round((device_bytes or resident) / 2**30, 2)
    return {"images_per_s": round(case.shape[0] / seconds, 3), "compile_s": round(compiling, 1), "peak_gib": peak}
