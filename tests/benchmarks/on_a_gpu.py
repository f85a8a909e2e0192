"""The checks and timings that need a GPU: python tests/benchmarks/on_a_gpu.py PART OUT [FOLDER ...]

Each part takes under ten minutes on an H100 with 16 cores, and leaves OUT/PART.json.

    layers OUT                        the GPU's layers and compiler options against the plain ones, in float32
    bench OUT                         every case of `bench` beside PyTorch
    run OUT CAD PHOTOS TEST           `default_gpu`, shortened, from CAD files to a scored detector
    pipeline OUT RENDERS PHOTOS       `train` on files beside its bare step

With --rehearse, each runs at a toy size, on a CPU if there is no GPU.
"""

import argparse
import contextlib
import fcntl
import functools
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from cad2real.launch.benchmarks import comparison, timing
from cad2real.launch.recipes import load_config

SHORTENED = {"render.count": 1500, "steps": 3000, "early_updates": 500, "detector.updates": 1000, "rounds": 2}
SHORTENED |= {"teacher.renders": 500, "teacher.steps": 1200, "translated_images": 750}
TOY = {"render.count": 16, "steps": 4, "early_updates": 2, "detector.updates": 2, "detector.train.batch": 2}
TOY |= {"teacher.renders": 8, "teacher.steps": 6, "teacher.megapixels": 1, "batch_size": 2, "crop": 32}
TOY |= {"pseudo_labels.photos": 2}
LIMITS = {"float32": 1e-3, "bfloat16": 2e-2}  # of the relative error


def relative_error(ours, plain):
    ours, plain = (np.concatenate([np.float64(x).ravel() for x in arrays]) for arrays in (ours, plain))
    return float(np.linalg.norm(ours - plain) / np.linalg.norm(plain))


def layers(arguments):
    """Values and gradients of single layers, and then of whole steps."""
    import jax
    from cad2real.translation.compiler import tuned_jit
    from cad2real.translation.layers.convolutions import PLAIN
    from cad2real.translation.layers.gpu_convolutions import ON_A_GPU

    jax.config.update("jax_default_matmul_precision", "highest")
    rng, side, errors = np.random.default_rng(0), 12 if arguments.rehearse else 70, {}
    cases = {  # the function, its input's channels, and its kernel
        "stem": (lambda ops, x, k: ops.conv(x, k, 1, 0), 3, (7, 7, 3, 64)),
        "head": (lambda ops, x, k: ops.conv(x, k, 1, 0), 64, (7, 7, 64, 3)),
        "discriminator's stem": (lambda ops, x, k: ops.conv(x, k, 2, 1), 3, (4, 4, 3, 64)),
        "discriminator's head": (lambda ops, x, k: ops.conv(x, k, 1, 2), 256, (4, 4, 256, 1)),
        "transposed": (lambda ops, x, k: ops.conv_transpose(x, k), 128, (3, 3, 128, 64)),
    }

    def both(layer, ops, dtype, *inputs):
        value, pull_back = jax.vjp(functools.partial(layer, ops), *(x.astype(dtype) for x in inputs))
        return value, *pull_back(np.random.default_rng(1).standard_normal(value.shape).astype(dtype))

    for name, (layer, channels, kernel) in cases.items():
        inputs = [rng.standard_normal(shape, np.float32) for shape in ((2, side, side, channels), kernel)]
        plain = jax.jit(functools.partial(both, layer, PLAIN, "float32"))(*inputs)
        for dtype in LIMITS:
            ours = tuned_jit(functools.partial(both, layer, ON_A_GPU, dtype))(*inputs)
            errors[f"{name}, {dtype}"] = max(relative_error([a], [b]) for a, b in zip(ours, plain, strict=True))
    failed = [name for name, error in errors.items() if not error < LIMITS[name.rpartition(" ")[2]]]
    steps = {name: step_errors(name, arguments.rehearse) for name in ("default", "rdb_cyclegan_small")}
    failed += [name for name, error in steps.items() if not error["losses"] < LIMITS["bfloat16"]]
    return {"device": jax.devices()[0].device_kind, "layers": errors, "steps": steps, "failed": failed}


def step_errors(recipe, toy):
    """One step as `train` compiles it, against the plain one. Adam's first moments are then the gradients."""
    import jax
    from cad2real.launch.stages.translator_training import make_trainer
    from cad2real.translation.devices import BatchAxis, map_step

    config = load_config(recipe)
    config.update({"batch_size": 1, "crop": 32} if toy else {})
    trainer, batch = make_trainer(config), timing.Case("", {}, (config.batch_size, config.crop, config.crop)).batch()
    start = jax.device_get(trainer.init())
    config.compute = "plain"
    results = [
        map_step(trainer.step, trainer.batch_size, jax.devices()[:1])(start, batch),
        jax.jit(make_trainer(config).step, static_argnums=2)(start, batch, BatchAxis()),
    ]
    parts = {
        "losses": [metrics for _, metrics in results],
        "generator's gradient": [state.generator_optimiser[0].mu for state, _ in results],
        "discriminator's gradient": [state.discriminator_optimiser[0].mu for state, _ in results],
    }
    return {name: relative_error(*map(jax.tree.leaves, pair)) for name, pair in parts.items()}


def in_turn(lock, module, function, *arguments):
    """Compiles beside the other processes, and then waits until it has the machine to itself to be timed."""
    with Path(lock).open() as file:

        def measure(call):
            started = time.perf_counter()
            for _ in range(3):
                call()
            compiling = time.perf_counter() - started
            fcntl.flock(file, fcntl.LOCK_EX)
            return timing.measure(call)[0], compiling

        fcntl.flock(file, fcntl.LOCK_SH)
        print(arguments[0].name, module, result := comparison._call(module, function, *arguments, measure))
        return result


def eager_forms(case, platform):
    """These also leave cuDNN's choices, made on an idle GPU, to the compiled form in the same process."""
    import torch

    forms = [comparison._call("torch_side", "time_eager", case, platform, tuned) for tuned in (False, True)]
    torch.cuda.empty_cache()
    return forms


def bench(arguments):
    """The timings of `cad2real bench`, which compiles one program at a time and so takes far longer."""
    cases = comparison._cases(None, ["default"] if arguments.rehearse else comparison.CASES, arguments.rehearse)
    with contextlib.ExitStack() as held:
        lock, rows = held.enter_context(tempfile.NamedTemporaryFile()).name, []
        spawn = multiprocessing.get_context("spawn")
        ours, theirs = ([held.enter_context(ProcessPoolExecutor(1, spawn)) for _ in cases] for _ in range(2))
        sides = ("jax_side", ours), ("torch_side", theirs)
        imports = [p.submit(exec, f"import {comparison.__package__}.{side}") for side, pools in sides for p in pools]
        for imported in imports:
            imported.result()
        platform, device, peak = comparison._in_a_process("jax_side", "survey_device")
        eager = [pool.submit(eager_forms, case, platform).result() for case, pool in zip(cases, theirs, strict=True)]
        print("Eager:", eager)
        compiled = [
            (
                our.submit(in_turn, lock, "jax_side", "time_ours", case, platform, peak),
                their.submit(in_turn, lock, "torch_side", "time_compiled", case, platform),
            )
            for case, our, their in zip(cases, ours, theirs, strict=True)
        ]
        for case, ([plain], tuned), (our, their) in zip(cases, eager, compiled, strict=True):
            baselines = {"torch": [plain], "torch_tuned": tuned + their.result()}
            rate = our.result()["images_per_s"]
            speedup = {k: round(rate / max(f["images_per_s"] for f in forms), 2) for k, forms in baselines.items()}
            rows.append({"name": case.name, "shape": case.shape, **our.result(), "speedup": speedup, **baselines})
    return {"device": device, "peak_gflops": round(peak / 1e9), "cases": rows}


def run(arguments):
    workdir, started = arguments.workdir or Path(tempfile.mkdtemp()), time.monotonic()
    changes = SHORTENED | (TOY if arguments.rehearse else {}) | {"arms.baseline": "", "arms.untranslated": ""}
    flags = [f"--{name}={folder}" for name, folder in zip(("cad", "real", "test"), arguments.folders, strict=True)]
    flags += [f"--workdir={workdir}", "--config=default_gpu", *(f"--config.{k}={v}" for k, v in changes.items())]
    subprocess.run([sys.executable, "-m", "cad2real.launch", "run", *flags], check=True)
    shutil.copy(workdir / "report.html", arguments.out)
    results = json.loads((workdir / "results.json").read_text())
    return {"changes": changes, "seconds": round(time.monotonic() - started), "results": results}


def pipeline(arguments):
    recipe = ["default", 20] if arguments.rehearse else ["default_gpu", 3000]
    command = [sys.executable, Path(__file__).with_name("time_train.py"), *arguments.folders, *map(str, recipe)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (layers, bench, run, pipeline)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("out", type=Path)
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--workdir", type=Path, help="of `run`, to keep or to resume it")
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    arguments.out.mkdir(parents=True, exist_ok=True)
    result = parts[arguments.part](arguments)
    (arguments.out / f"{arguments.part}.json").write_text(json.dumps(result, indent=1))
    sys.exit(f"These differ from the plain layers: {result['failed']}" if result.get("failed") else 0)
