"""The checks and timings that need a GPU: python tests/benchmarks/on_a_gpu.py PART OUT [FOLDER ...]

Each part leaves OUT/PART.json. Run one at a time: XLA times kernels as it compiles, which crawls on a shared GPU.

    layers OUT                        the GPU's layers and compiler options against the plain ones, in float32
    bench OUT [CASE ...]              cases of `bench` beside PyTorch, each saved as it ends
    run OUT CAD PHOTOS TEST           `default_gpu`, shortened, from CAD files to a scored detector
    pipeline OUT RENDERS PHOTOS       `train` on files beside its bare step

With --rehearse, each runs at a toy size, on a CPU if there is no GPU.
"""

import argparse
import faulthandler
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cad2real.launch.benchmarks import comparison, timing
from cad2real.launch.cli.entry import main
from cad2real.launch.recipes import load_config

SHORTENED = {"render.count": 1500, "steps": 3000, "early_updates": 500, "detector.updates": 1000, "rounds": 2}
SHORTENED |= {"teacher.renders": 500, "teacher.steps": 1200, "translated_images": 750}
TOY = {"render.count": 16, "steps": 4, "early_updates": 2, "detector.updates": 2, "detector.train.batch": 2}
TOY |= {"teacher.renders": 8, "teacher.steps": 6, "teacher.megapixels": 1, "batch_size": 2, "crop": 32}
TOY |= {"pseudo_labels.photos": 2}
STALLED_S = 60  # `run` prints where it is this often, to tell a long compilation from a hang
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


def bench(arguments):
    results = {}
    for case in arguments.folders or (["default"] if arguments.rehearse else comparison.CASES):
        results[case] = comparison.bench(against="torch", cases=[case], tuned=not arguments.rehearse)
        (arguments.out / "bench.json").write_text(json.dumps(results, indent=1))
    return results


def run(arguments):
    workdir, started = arguments.workdir or Path(tempfile.mkdtemp()), time.monotonic()
    changes = SHORTENED | (TOY if arguments.rehearse else {}) | {"arms.baseline": "", "arms.untranslated": ""}
    faulthandler.dump_traceback_later(STALLED_S, repeat=True)
    given = dict(zip(("cad", "real", "test"), arguments.folders, strict=True))
    flags = [f"--{name}={value}" for name, value in (given | {"workdir": workdir, "config": "default_gpu"}).items()]
    if status := main(["run", *flags, *(f"--config.{name}={value}" for name, value in changes.items())]):
        sys.exit(status)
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
