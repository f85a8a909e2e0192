"""`bench`: the training step and translation, timed beside PyTorch. Each side runs alone, in a process of its own."""

import importlib.util
import logging
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import joblib
import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from ml_collections import ConfigDict

from ..data.errors import InputError
from .recipes import load_config

_WARM_UP = 2
_MIN_REPEATS, _MIN_SECONDS = 5, 4.0
log = logging.getLogger(__name__)


class Case(NamedTuple):
    name: str
    config: dict[str, Any]
    shape: tuple[int, int, int]  # batch, height, width
    trains: bool = True

    def images(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).integers(0, 256, (*self.shape, 3), np.uint8)


def bench(config: ConfigDict | str | None = None, against: str | None = None, tuned: bool = True) -> dict[str, Any]:
    """Times the standard cases, or that of `config`: a recipe at its standard size, or another as it is."""
    if against not in (None, "torch"):
        raise InputError(f"--against is {against!r}, but the only baseline is torch.")
    if against and importlib.util.find_spec("torch") is None:
        raise InputError('--against=torch needs PyTorch. In the clone, run: pip install ".[yolo]"')
    platform, device = _in_a_process(_device)
    rows = []
    for case in _cases(None if config is None else load_config(config).to_dict(), platform):
        log.info("Timing %s", case.name)
        ours = _in_a_process(_time_jax, case)
        baselines = {"torch": _in_a_process(_time_torch, case, platform, False)} if against else {}
        if against and tuned:
            baselines["torch_tuned"] = _in_a_process(_time_torch, case, platform, True)
        speedup = {name: round(ours["images_per_s"] / theirs["images_per_s"], 2) for name, theirs in baselines.items()}
        rows.append({"name": case.name, "shape": case.shape, **ours, "speedup": speedup, "baselines": baselines})
    return {"device": device, "cases": rows}


def _cases(config: dict[str, Any] | None, platform: str) -> list[Case]:
    on_cpu = platform == "cpu"
    sizes = {"rdb_cyclegan": [(8, 256)], "cyclegan": [(1, 256), (8, 256)]}
    recipes = {name: load_config(name).to_dict() for name in (*sizes, "default")}

    def step(name: str, config: dict[str, Any], batch: int, crop: int) -> Case:
        return Case(name, config | {"batch_size": batch, "crop": crop}, (batch, crop, crop))

    cases = [step(name, recipes[name], *size) for name in sizes for size in ([(2, 128)] if on_cpu else sizes[name])]
    cases.append(step("default", recipes["default"], recipes["default"]["batch_size"], recipes["default"]["crop"]))
    if config is None:
        return [*cases, Case("translate", recipes["rdb_cyclegan"], (1, 512, 512) if on_cpu else (1, 1080, 1920), False)]
    return [c for c in cases if recipes[c.name] == config] or [
        step("config", config, config["batch_size"], config["crop"])
    ]


def _in_a_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def _device() -> tuple[str, str]:
    import jax

    device = jax.local_devices()[0]
    return device.platform, f"cpu, {joblib.cpu_count()} cores" if device.platform == "cpu" else device.device_kind


def _measure(case: Case, call: Callable[[], Any]) -> dict[str, float]:
    """`call` must wait for the device. What the first call takes beyond the median is put down to compiling."""
    seconds: list[float] = []
    while len(seconds) < _WARM_UP + _MIN_REPEATS or sum(seconds[_WARM_UP:]) < _MIN_SECONDS:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    median = statistics.median(seconds[_WARM_UP:])
    return {"images_per_s": round(case.shape[0] / median, 3), "compile_s": round(max(seconds[0] - median, 0), 1)}


def _gib(device_bytes: int | None) -> dict[str, float]:
    """Peak memory on the device or, for a CPU, of the whole process."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"peak_gib": round((device_bytes or resident) / 2**30, 2)}


def _time_jax(case: Case) -> dict[str, float]:
    import jax

    from ..translation.devices import map_step
    from ..translation.inference import Translator
    from .translator_stages import make_trainer

    trainer, device = make_trainer(ConfigDict(case.config)), jax.local_devices()[0]
    jax.config.update("jax_enable_compilation_cache", False)
    state, batch = jax.jit(trainer.init)(), {"source": case.images(0), "real": case.images(1)}
    step = map_step(trainer.step, trainer.batch_size, [device])
    translator = Translator(trainer.method.generator, trainer.translator_weights(state))

    def take_a_step() -> None:
        nonlocal state
        state = jax.block_until_ready(step(state, batch))[0]

    timing = _measure(case, take_a_step if case.trains else lambda: translator(list(batch["source"]), [0]))
    return timing | _gib((device.memory_stats() or {}).get("peak_bytes_in_use"))


def _time_torch(case: Case, platform: str, tuned: bool) -> dict[str, Any]:
    """The tuned baseline is the faster of its eager and compiled forms."""
    import torch

    device = "cuda" if platform == "gpu" else "cpu"
    torch.backends.cudnn.benchmark = True
    timings = [_time_torch_form(case, device, tuned, compiled=False)]
    if tuned:
        try:
            timings.append(_time_torch_form(case, device, tuned, compiled=True))
        except Exception as error:  # it may lack a C++ compiler, or fail its own checks in the code that it made
            log.warning("torch.compile failed (%s), so torch_tuned is eager.", type(error).__name__)
    best = max(timings, key=lambda timing: timing["images_per_s"])
    return best | _gib(torch.cuda.max_memory_allocated() if device == "cuda" else None)


def _time_torch_form(case: Case, device: str, tuned: bool, compiled: bool) -> dict[str, Any]:
    import torch

    from .torch_baseline import Baseline

    baseline = Baseline(case.config, device, tuned, compiled)
    source, real = (torch.from_numpy(case.images(seed)) for seed in (0, 1))

    def take_a_step() -> None:
        batch = {"source": baseline.to_input(source), "real": baseline.to_input(real)}
        baseline.step(batch | {"noise": torch.randn_like(batch["source"][:, :1])})
        if device == "cuda":
            torch.cuda.synchronize()

    return _measure(case, take_a_step if case.trains else lambda: baseline.translate(source)) | {"compiled": compiled}


def describe(results: Mapping[str, Any]) -> Iterator[str]:
    yield f"On {results['device']}:"
    for case in results["cases"]:
        size = "{} × {}×{}".format(*case["shape"])
        ratios = "".join(f", {ratio:.2f}× {name}" for name, ratio in case["speedup"].items())
        costs = f"{case['compile_s']:.0f} s to compile, {case['peak_gib']:.1f} GiB"
        yield f"  {case['name']:<13} {size:<14} {case['images_per_s']:8.2f} images/s{ratios} ({costs})"
