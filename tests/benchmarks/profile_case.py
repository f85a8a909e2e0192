"""Where a case of `bench` spends its time: taskset -c 0 python tests/benchmarks/profile_case.py NAME

On more cores than one, the profiler times only the start of each matrix product.
"""

import collections
import re
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from cad2real.data import keep_freed_memory
from cad2real.launch.benchmarks.comparison import _cases
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation import Translator
from cad2real.translation.devices import map_step
from ml_collections import ConfigDict

KINDS = {"matrix products": "^dot", "moving data": "concatenate|slice|pad|copy|transpose", "the rest": ""}

keep_freed_memory()
(case,) = _cases(None, sys.argv[1:], on_cpu=True)
trainer, batch, rng = make_trainer(ConfigDict(case.config)), case.batch(), np.random.default_rng(0)
states = [jax.tree.map(lambda x: (0.02 * rng.random(x.shape, np.float32)).astype(x.dtype), trainer.shapes())]
step = map_step(trainer.step, trainer.batch_size)
translator = Translator(trainer.method.generator, trainer.translator_weights(states[0]))


def call():
    if case.trains:
        states.append(jax.block_until_ready(step(states.pop(), batch))[0])
    else:
        translator(list(batch["source"]), [0])


call(), call()
with tempfile.TemporaryDirectory() as folder:
    with jax.profiler.trace(folder):
        call()
    profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
times = collections.Counter()
for event in (event for plane in profile.planes for line in plane.lines for event in line.events):
    if dict(event.stats).get("hlo_op") == event.name:
        times[next(kind for kind, names in KINDS.items() if re.search(names, event.name))] += event.duration_ns
print(case.name, {kind: f"{times[kind] / times.total():.0%}" for kind in KINDS}, f"of {times.total() / 1e9:.2f} s")
