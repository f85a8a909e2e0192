"""`train` on real files beside its bare step: python tests/benchmarks/time_train.py RENDERS PHOTOS [CONFIG STEPS]"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from cad2real.data import keep_freed_memory
from cad2real.launch import load_config, train
from cad2real.launch.benchmarks.timing import Case, measure
from cad2real.launch.runtime import training_devices
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation.devices import map_step
from cad2real.translation.journal import read_metrics
from jax import block_until_ready, device_get

keep_freed_memory()
recipe, steps = sys.argv[3:] or ("default", 1000)
config = load_config(recipe)
config.steps = int(steps)
trainer, batch = make_trainer(config), Case("", {}, (config.batch_size, config.crop, config.crop)).batch()
step, states = map_step(trainer.step, config.batch_size, training_devices(config)), [device_get(trainer.init())]


def bare_rate():
    def twenty_steps():
        for _ in range(20):
            states.append(step(states.pop(), batch)[0])
        block_until_ready(states)

    return 20 * config.batch_size / measure(twenty_steps)[0]


before = bare_rate()
with tempfile.TemporaryDirectory() as folder:
    rows = read_metrics(train(*sys.argv[1:3], Path(folder), config))[1:]  # the first row holds the compiling
bare, rates = (before, bare_rate()), [row["images_per_s"] for row in rows]
figures = {"bare_before": bare[0], "bare_after": bare[1], "train": statistics.harmonic_mean(rates)}
figures |= {"train_median": statistics.median(rates), "share": figures["train"] / statistics.mean(bare)}
print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
