"""Seconds to the first step, at a first launch and a second: python tests/benchmarks/time_launch.py RENDERS PHOTOS"""

import os
import subprocess
import sys
import tempfile
import time

with tempfile.TemporaryDirectory() as folder:
    flags = [f"--source={sys.argv[1]}", f"--real={sys.argv[2]}", f"--workdir={folder}/work"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache", "TQDM_MININTERVAL": "0"}
    for launch in ("First", "Second"):
        started, command = time.perf_counter(), [sys.executable, "-m", "cad2real.launch", "train", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
            next(line for line in process.stderr if "| 2/" in line)  # counted once the first step is through
            process.kill()
        print(f"{launch} launch: {time.perf_counter() - started:.1f} s")
