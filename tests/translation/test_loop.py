import os
import resource
import shutil
import signal

import jax
import numpy as np
import pytest
from cad2real.launch.stages.translator_training import make_trainer
from cad2real.translation import TrainingError, fit, loop
from cad2real.translation.checkpoints import Checkpoints
from cad2real.translation.journal import read_metrics


def batches(on_step=lambda step: None):
    def batches_from(start):
        for step in range(start, 99):
            on_step(step)
            source, real = np.random.default_rng(step).integers(0, 256, (2, 2, 32, 32, 3), np.uint8)
            yield {"source": source, "real": real}

    return batches_from


@pytest.fixture(scope="module")
def trainer(tiny):
    return make_trainer(tiny(compute="plain", pool_size=3))


@pytest.fixture(scope="module")
def finished(trainer, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    fit(trainer, batches(), workdir, checkpoint_every=2, log_every=1)
    return workdir


def last_state(trainer, workdir):
    return Checkpoints(workdir).restore("state", trainer.shapes())


def assert_same_run(trainer, one, other):
    jax.tree.map(np.testing.assert_array_equal, last_state(trainer, one), last_state(trainer, other))
    assert [(m["step"], m["generator"]) for m in read_metrics(one)] == [
        (m["step"], m["generator"]) for m in read_metrics(other)
    ]


def test_the_step_is_traced_once_on_several_devices(trainer, tmp_path, monkeypatch):
    traces, step = [], type(trainer).step
    monkeypatch.setattr(type(trainer), "step", lambda *given, axis: traces.append(axis) or step(*given, axis))
    fit(trainer, batches(), tmp_path, checkpoint_every=6, log_every=6)
    assert [axis.devices for axis in traces] == [2]


def test_a_run_leaves_metrics_events_grids_and_two_checkpoints(finished):
    assert [row["step"] for row in read_metrics(finished)] == [1, 2, 3, 4, 5, 6]
    assert b"discriminator" in next((finished / "tensorboard").iterdir()).read_bytes()
    assert (len(list((finished / "samples").iterdir())), Checkpoints(finished).steps()) == (3, [4, 6])


def test_sigterm_saves_and_the_resumed_run_equals_an_uninterrupted_one(trainer, finished, tmp_path):
    with pytest.raises(SystemExit, match="143"):
        fit(trainer, batches(lambda step: step == 2 and os.kill(os.getpid(), signal.SIGTERM)), tmp_path, 100, 1)
    assert Checkpoints(tmp_path).steps() == [3]
    fit(trainer, batches(), tmp_path, 100, 1)
    assert_same_run(trainer, tmp_path, finished)


def test_a_torn_checkpoint_gives_way_to_the_one_before(trainer, finished, tmp_path):
    workdir = shutil.copytree(finished, tmp_path / "torn")
    largest = max(
        (path for path in (workdir / "checkpoints/6/state").rglob("*") if path.is_file()), key=os.path.getsize
    )
    largest.write_bytes(largest.read_bytes()[:100])
    assert last_state(trainer, workdir)[0] == 4
    fit(trainer, batches(), workdir, 2, 1)
    assert_same_run(trainer, workdir, finished)


def test_a_full_disk_leaves_the_last_checkpoint_usable(trainer, finished, tmp_path):
    workdir, limits = shutil.copytree(finished, tmp_path / "full"), resource.getrlimit(resource.RLIMIT_FSIZE)
    state = last_state(trainer, workdir)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        with pytest.raises(TrainingError, match="Free some space"):
            Checkpoints(workdir).save(state._replace(step=state.step + 1), state.average)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same_run(trainer, workdir, finished)


def test_a_state_that_is_not_finite_is_never_saved(trainer, finished):
    state = last_state(trainer, finished)[1]
    broken = state._replace(step=state.step + 1, generator=jax.tree.map(lambda x: x * np.nan, state.generator))
    with pytest.raises(TrainingError, match="diverged by step 7"):
        Checkpoints(finished).save(broken, broken.average)
    assert Checkpoints(finished).steps() == [4, 6]


def test_running_out_of_memory_names_the_setting(trainer, tmp_path, monkeypatch):
    def too_large(state, batch):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 70368744177664 bytes.")

    monkeypatch.setattr(loop, "map_step", lambda *_: too_large)
    with pytest.raises(TrainingError, match=r"out of memory.*batch_size"):
        fit(trainer, batches(), tmp_path, 2, 1)
