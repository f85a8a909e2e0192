"""Our own side of `bench`: timings, and what the compiler expects of a step that is not run."""

import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax.extend.core import subjaxprs
from jax.sharding import AbstractMesh, AxisType
from ml_collections import ConfigDict

from ...data.processes import keep_freed_memory
from ...translation.compiler import tuned_jit
from ...translation.devices import map_step, sharded
from ...translation.inference import Translator
from ...translation.layers.modules import choose_compute
from ..runtime import training_devices
from ..stages.translator_training import make_trainer
from .timing import Case, figures, measure


def survey_device() -> tuple[str, str, float]:
    """The platform, the device's name, and the FLOP/s of a large matrix product in the dtype that we train in."""
    keep_freed_memory()
    device = jax.local_devices()[0]
    on_cpu = device.platform == "cpu"
    matrix, product = jnp.ones((2048 if on_cpu else 8192,) * 2, choose_compute().dtype), tuned_jit(jnp.matmul)
    peak = 2 * len(matrix) ** 3 / measure(lambda: product(matrix, matrix).block_until_ready())[0]
    return device.platform, f"cpu, {joblib.cpu_count()} cores" if on_cpu else device.device_kind, peak


def time_ours(case: Case, platform: str, peak_flops: float) -> dict[str, Any]:
    """On one GPU, or on the whole CPU. Nothing comes from the compilation cache."""
    config = ConfigDict(case.config)
    keep_freed_memory()
    whole_cpu = platform == "cpu" and case.trains and jax.device_count() == 1
    devices = training_devices(config) if whole_cpu else jax.local_devices()[:1]
    trainer, batch = make_trainer(config), case.batch()
    jax.config.update("jax_enable_compilation_cache", False)
    rng = np.random.default_rng(0)
    state = jax.tree.map(lambda x: (0.02 * rng.random(x.shape, np.float32)).astype(x.dtype), trainer.shapes())
    if not case.trains:
        translator, state = Translator(trainer.method.generator, trainer.translator_weights(state)), None
        seconds, compiling = measure(lambda: translator(list(batch["source"]), [0]))
        flops = translator.flops(*case.shape[1:])
    else:
        started = time.perf_counter()
        step = map_step(trainer.step, trainer.batch_size, devices).lower(state, batch).compile()
        compiling, flops = time.perf_counter() - started, step.cost_analysis()["flops"] * len(devices)

        def take_a_step() -> None:
            nonlocal state
            state = jax.block_until_ready(step(state, batch))[0]

        seconds = measure(take_a_step)[0]
    memory = (devices[0].memory_stats() or {}).get("peak_bytes_in_use")
    return figures(case, seconds, compiling, memory) | {"share_of_peak": round(flops / seconds / peak_flops, 3)}


def estimate_step(case: Case) -> dict[str, Any]:
    """The compiled step's memory on one device, and what each of several devices would exchange in a step."""
    config = ConfigDict(case.config | ({"compute": "plain"} if jax.default_backend() == "cpu" else {}))  # as on a GPU
    trainer = make_trainer(config)
    state, batch = trainer.shapes(), case.batch()
    step = map_step(trainer.step, trainer.batch_size, jax.local_devices()[:1])
    memory = step.lower(state, batch).compile().memory_analysis()
    needed = (
        memory.argument_size_in_bytes
        + memory.temp_size_in_bytes
        + memory.output_size_in_bytes
        - memory.alias_size_in_bytes
    )
    return {"memory_gib": round(needed / 2**30, 2), "exchanges": exchanges(trainer, state, batch)}


def exchanges(trainer: Any, state: Any, batch: Any) -> dict[str, dict[str, int]]:
    """The arrays and bytes of each kind of collective, with one image on each device. XLA merges them afterwards."""
    step = sharded(trainer.step, AbstractMesh((trainer.batch_size,), ("batch",), (AxisType.Auto,)))
    equations = list(_equations(step.trace(state, batch).jaxpr))
    counted = {}
    for kind in ("psum", "all_gather"):
        arrays = [result.aval for found in equations if found.primitive.name == kind for result in found.outvars]
        counted[kind] = {"arrays": len(arrays), "bytes": sum(array.size * array.dtype.itemsize for array in arrays)}
    return counted


def _equations(program: Any) -> Iterator[Any]:
    yield from program.eqns
    for inner in subjaxprs(program):
        yield from _equations(inner)
