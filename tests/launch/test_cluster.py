"""Two processes with two CPU devices each, and work that is split over a job array."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import cad2real.launch
import jax
import numpy as np
import pytest
from cad2real.data import read_dataset, render
from cad2real.launch.benchmarks.jax_side import exchanges
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation.checkpoints import Checkpoints
from cad2real.translation.journal import read_metrics

SCRIPTS = Path(cad2real.launch.__file__).with_name("cluster")


def test_two_processes_equal_one_device_and_a_killed_job_resumes_on_another_count(renders, photos, tiny, tmp_path):
    config = tiny(batch_size=4, steps=300, checkpoint_every=10, keep_checkpoints=30, compute="plain")
    (tmp_path / "tiny.py").write_text(
        f"from ml_collections import ConfigDict\ndef get_config(): return ConfigDict({config.to_dict()!r})"
    )

    def start(workdir, *flags, devices=2, source=renders):
        command = [sys.executable, "-P", "-m", "cad2real.launch", "train", f"--source={source}", f"--real={photos}"]
        command += [f"--config={tmp_path}/tiny.py", f"--workdir={tmp_path / workdir}", *flags]
        return subprocess.Popen(
            command, env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}, stderr=subprocess.PIPE, text=True
        )

    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"--coordinator=127.0.0.1:{free.getsockname()[1]}"
    first, second = (
        start("many", coordinator, "--process=0/2"),
        start("many", coordinator, "--process=1/2", source="unread"),
    )
    try:
        while not (tmp_path / "many/checkpoints/20").exists() and first.poll() is None:
            time.sleep(0.01)
        second.kill()
        alone = start("one", "--config.steps=60", devices=1)
        assert ("Training the translator" in first.communicate(timeout=120)[1], first.returncode != 0) == (True, True)
        assert "Training the translator" not in second.communicate()[1]
    finally:
        first.kill(), second.kill()
    assert alone.communicate() and not alone.returncode
    assert len(list((tmp_path / "many/tensorboard").iterdir())) == 1
    shapes = make_trainer(config).shapes().average
    many, one = (Checkpoints(tmp_path / name).restore("translator", shapes, 10)[1] for name in ("many", "one"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4), many, one)

    last = Checkpoints(tmp_path / "many").steps()[-1]
    assert f"Resuming from step {last}" in start("many", f"--config.steps={last + 10}", devices=1).communicate()[1]
    many, one = ([row["generator"] for row in read_metrics(tmp_path / name)] for name in ("many", "one"))
    assert len(many) == last + 10
    np.testing.assert_allclose(many[:20], one[:20], rtol=5e-3)


def test_devices_exchange_each_gradient_once_and_nothing_else_but_the_pools_fakes(tiny):
    trainer, images = make_trainer(tiny("cyclegan", batch_size=8, compute="plain")), np.zeros((8, 32, 32, 3), np.uint8)
    state = trainer.shapes()
    weights = jax.tree.leaves((state.generator, state.discriminator))
    assert exchanges(trainer, state, {"source": images, "real": images}) == {
        "psum": {"arrays": len(weights) + 5, "bytes": 4 * (sum(leaf.size for leaf in weights) + 5)},  # with five losses
        "all_gather": {"arrays": 2, "bytes": 2 * 4 * images.size},
    }


def test_the_shards_of_a_render_read_as_the_whole(cad, renders, tmp_path):
    for number in range(2):
        render(cad, tmp_path, count=6, size=64, part_px=(20, 30), shard=f"{number}/2")
    whole, joined = (
        sorted((f.path.name, f.digest, f.names) for f in read_dataset(out).frames) for out in (renders, tmp_path)
    )
    assert joined == whole
    with pytest.raises(ValueError, match="not one of 3 shards"):
        render(cad, tmp_path, shard="0/3")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("train", "train|--process=1/2|--coordinator=node1:20042|--real=my photos|"),
        ("array", "--real=my photos|--shard=3/8|"),
    ],
)
def test_the_slurm_scripts_pass_on_their_arguments_and_their_place(tmp_path, script, expected):
    fakes = {"scontrol": "echo node1; echo node2", "srun": 'shift 2; exec "$@"', "cad2real": "printf '%s|' \"$@\""}
    for name, body in fakes.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {
        "JOB_NODELIST": "node[1-2]",
        "JOB_ID": 42,
        "PROCID": 1,
        "NTASKS": 2,
        "ARRAY_TASK_ID": 3,
        "ARRAY_TASK_COUNT": 8,
    }
    environment = {f"SLURM_{name}": str(value) for name, value in slurm.items()} | {"PATH": f"{tmp_path}:{os.defpath}"}
    assert (
        subprocess.check_output(["bash", SCRIPTS / f"{script}.sbatch", "--real=my photos"], env=environment, text=True)
        == expected
    )
