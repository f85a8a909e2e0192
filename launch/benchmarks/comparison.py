"""`bench`: the training step and translation, timed beside PyTorch. Each side runs alone, in a process of its own."""

import importlib
import importlib.util
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor
from ml_collections import ConfigDict

from ...data.errors import InputError
from ...data.processes import end_with_parent
from ..recipes import load_config
from .timing import Case

CASES = ("rdb_cyclegan", "cyclegan", "default", "pix2pixhd", "translate")
_FRAME = (1024, 2048)  # for a config that trains on whole frames
log = logging.getLogger(__name__)


def bench(
    config: ConfigDict | str | None = None,
    against: str | None = None,
    tuned: bool = True,
    cases: Sequence[str] = CASES,
    estimate: bool = False,
) -> dict[str, Any]:
    """Times the standard `cases`, or that of `config`: a recipe at its standard size, or another as it is.

    With `estimate`, the config's own step is compiled and not run, for its memory and what its devices exchange.
    """
    settings = None if config is None else load_config(config).to_dict()
    _check(settings, against, cases)
    if estimate:
        case = _as_it_is(settings or load_config().to_dict())
        return {"shape": case.shape, **_in_a_process("jax_side", "estimate_step", case)}
    platform, device, peak = _in_a_process("jax_side", "survey_device")
    rows = []
    for case in _cases(settings, cases, platform == "cpu"):
        log.info("Timing %s", case.name)
        ours = _in_a_process("jax_side", "time_ours", case, platform, peak)
        forms = {"torch": False, "torch_tuned": True} if tuned else {"torch": False}
        baselines = {
            name: _in_a_process("torch_side", "time_baseline", case, platform, form)
            for name, form in forms.items()
            if against
        }
        speedup = {name: round(ours["images_per_s"] / theirs["images_per_s"], 2) for name, theirs in baselines.items()}
        rows.append({"name": case.name, "shape": case.shape, **ours, "speedup": speedup, "baselines": baselines})
    return {"device": device, "peak_gflops": round(peak / 1e9), "cases": rows}


def _check(config: Mapping[str, Any] | None, against: str | None, cases: Sequence[str]) -> None:
    if against not in (None, "torch"):
        raise InputError(f"--against is {against!r}, but the only baseline is torch.")
    if against and importlib.util.find_spec("torch") is None:
        raise InputError('--against=torch needs PyTorch. In the clone, run: pip install ".[yolo]"')
    if not set(cases) <= set(CASES):
        raise InputError(f"--cases is {list(cases)}, but must be among {CASES}.")
    model = config["model"] if config and against and config["method"] == "paired" else None
    if model and not (
        model["normalised"]
        and model["enhancer_blocks"]
        and model["outer_size"] == 7
        and not any(model[name] for name in ("skip", "code_noise", "l1_weight", "cwssim_weight"))
    ):
        raise InputError("The PyTorch baseline has the paired method only in the form of --config=pix2pixhd.")


def _as_it_is(config: dict[str, Any]) -> Case:
    return Case("config", config, (config["batch_size"], *((config["crop"],) * 2 if config["crop"] else _FRAME)))


def _cases(config: dict[str, Any] | None, names: Sequence[str], on_cpu: bool) -> list[Case]:
    recipes = {name: load_config(name).to_dict() for name in CASES[:-1]}

    def step(name: str, batch: int, height: int, width: int, **model: Any) -> Case:
        changes = {"batch_size": batch, "crop": height, "model": recipes[name]["model"] | model}
        return Case(name, recipes[name] | changes, (batch, height, width))

    # One frame needs no rematerialisation. A quarter of its side takes two downsamplings fewer to the same 4×2 pixels.
    cases = [
        step("rdb_cyclegan", *((2, 128, 128) if on_cpu else (8, 256, 256))),
        *([step("cyclegan", 2, 128, 128)] if on_cpu else [step("cyclegan", batch, 256, 256) for batch in (1, 8)]),
        _as_it_is(recipes["default"])._replace(name="default"),
        step("pix2pixhd", 1, 256, 512, remat=False, downsamplings=6)
        if on_cpu
        else step("pix2pixhd", 1, *_FRAME, remat=False),
        Case("translate", recipes["rdb_cyclegan"], (1, 512, 512) if on_cpu else (1, 1080, 1920), trains=False),
    ]
    if config is None:
        return [case for case in cases if case.name in names]
    return [case for case in cases if recipes.get(case.name) == config] or [_as_it_is(config)]


def _in_a_process(module: str, function: str, *arguments: Any) -> Any:
    """By name, so that neither side's libraries are loaded in this process or in the other side's."""
    with ProcessPoolExecutor(1, initializer=end_with_parent) as process:
        return process.submit(_call, module, function, *arguments).result()


def _call(module: str, function: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)(*arguments)


def describe(results: Mapping[str, Any]) -> Iterator[str]:
    if "memory_gib" in results:
        yield "A step on {} × {}×{} needs {memory_gib} GiB on one device.".format(*results["shape"], **results)
        for kind, row in results["exchanges"].items():
            yield f"  On several, {kind} takes {row['arrays']} arrays, of {row['bytes'] / 2**20:.1f} MiB in all."
        return
    yield f"On {results['device']}, whose matrix products reach {results['peak_gflops']} GFLOP/s:"
    for case in results["cases"]:
        size = "{} × {}×{}".format(*case["shape"])
        ratios = "".join(f", {ratio:.2f}× {name}" for name, ratio in case["speedup"].items())
        costs = f"{case['share_of_peak']:.0%} of that, {case['compile_s']:.0f} s to compile, {case['peak_gib']:.1f} GiB"
        yield f"  {case['name']:<13} {size:<14} {case['images_per_s']:8.2f} images/s{ratios} ({costs})"
