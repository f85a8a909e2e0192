"""How many samples a second the input pipeline gives: python tests/benchmarks/time_loader.py RENDERS PHOTOS"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

from cad2real.data import read_dataset
from cad2real.data.builders import CadDomain, RealDomain, open_records, prepare
from cad2real.data.pipeline import Pipeline

datasets = dict(zip((CadDomain, RealDomain), map(read_dataset, sys.argv[1:]), strict=True))
for crop, batch in ((64, 8), (128, 128), (256, 64)):
    with tempfile.TemporaryDirectory() as folder:
        records = [open_records(prepare(kind(d.frames, d.key, crop, Path(folder)))) for kind, d in datasets.items()]
        batches, rates = (
            Pipeline(dict(zip(("source", "real"), records, strict=True)), crop, batch, 0).batches_from(0),
            [],
        )
        for samples in (256, 2048, 8192):
            started = time.perf_counter()
            rates.append(
                sum(batch for _ in itertools.islice(batches, samples // batch)) / (time.perf_counter() - started)
            )
        print(f"{crop} px, batch {batch}: {rates[0]:.0f} samples/s while decoding, {rates[-1]:.0f} once decoded")
