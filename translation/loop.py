"""The training loop, for every method. Resuming is its ordinary path."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from .checkpoints import Checkpoints, diverged
from .devices import map_step
from .errors import TrainingError
from .journal import Journal
from .signals import stop_requests
from .steps import State, Trainer, to_signed, to_uint8

Batch = dict[str, np.ndarray]
_GRID_COLUMNS = 8
log = logging.getLogger(__name__)


def fit(
    trainer: Trainer,
    batches_from: Callable[[int], Iterator[Batch]],
    workdir: Path,
    checkpoint_every: int,
    log_every: int,
) -> None:
    """Trains up to `trainer.steps`. `batches_from(n)` yields the batches of step n and of those after it."""
    step_function = map_step(trainer.step, trainer.batch_size)
    checkpoints = Checkpoints(workdir)
    start, state = _restore_or_init(trainer, checkpoints)
    if start == trainer.steps:
        return
    preview = _previewer(trainer, next(batches_from(0)))
    with (
        contextlib.closing(Journal(workdir, start)) as journal,
        tqdm(initial=start, total=trainer.steps, desc="Training the translator", unit="step") as progress,
        stop_requests() as stop,
        _named_memory_errors(),
    ):
        recent, since = [], time.perf_counter()
        for step, batch in zip(range(start + 1, trainer.steps + 1), batches_from(start), strict=False):
            state, metrics = step_function(state, batch)
            recent.append(metrics)
            jax.block_until_ready(recent[-2:-1])  # one step ahead keeps the device busy and the bar honest
            progress.update()
            stopping = bool(stop)
            saving = step % checkpoint_every == 0 or step == trainer.steps or stopping
            if saving or step % log_every == 0:
                means = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(recent))
                if not np.isfinite(list(means.values())).all():
                    raise diverged(step)
                speed = len(recent) * trainer.batch_size / (time.perf_counter() - since)
                journal.scalars(step, means | {"images_per_s": speed})
                recent, since = [], time.perf_counter()
            if saving:
                checkpoints.save(state, trainer.translator_weights(state))
                journal.grid(step, preview(state))
            if stopping:
                log.info("Stopped and saved at step %d. The same command goes on from there.", step)
                break


def _restore_or_init(trainer: Trainer, checkpoints: Checkpoints) -> tuple[int, State]:
    if not checkpoints.steps():
        return 0, jax.jit(trainer.init)()
    start, state = checkpoints.restore("state", jax.eval_shape(trainer.init))
    if start > trainer.steps:
        raise TrainingError(f"This translator is at step {start}, past steps={trainer.steps}. Use a new --workdir.")
    checkpoints.set_aside_after(start)
    log.info("Resuming from step %d, on a schedule of %d steps.", start, trainer.steps)
    return start, state


def _previewer(trainer: Trainer, batch: Batch) -> Callable[[State], list[np.ndarray]]:
    source, real = batch["source"][:_GRID_COLUMNS], batch["real"][:_GRID_COLUMNS]
    noise = np.random.default_rng(0).standard_normal((*source.shape[:3], 1), np.float32)

    @jax.jit
    def translate(weights: Any, source: jax.Array, noise: jax.Array) -> jax.Array:
        translated: Any = trainer.method.generator.apply(weights, to_signed(source), noise)
        return to_uint8(translated)

    return lambda state: [source, np.asarray(translate(trainer.translator_weights(state), source, noise)), real]


@contextlib.contextmanager
def _named_memory_errors() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise TrainingError("The device ran out of memory. Lower --config.batch_size or --config.crop.") from error
        raise
