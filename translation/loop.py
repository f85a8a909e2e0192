"""The training loop, for every method. Resuming is its ordinary path."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from .checkpoints import Checkpoints, diverged
from .devices import map_step, on_any_process, replicated
from .errors import TrainingError
from .journal import Journal
from .signals import stop_requests
from .steps import State, Trainer, to_inputs, to_uint8

Batch = dict[str, np.ndarray]
Review = Callable[[Any], tuple[Any, dict[str, float]]]
_GRID_COLUMNS, _GRID_PIXELS = 8, 2**21
log = logging.getLogger(__name__)


def fit(
    trainer: Trainer,
    batches_from: Callable[[int], Iterator[Batch]],
    workdir: Path,
    checkpoint_every: int,
    log_every: int,
    keep_checkpoints: int = 2,
    review: Review | None = None,
    devices: Sequence[Any] = (),
) -> None:
    """Trains up to `trainer.steps`. Of several processes, all call it, and the first alone writes.

    Args:
        batches_from: given n, yields this process's share of the batch of step n and of those after it.
        review: takes the translator's weights at a checkpoint, and returns them as they are saved, and figures to log.
        devices: all, if not given.
    """
    step_function = map_step(trainer.step, trainer.batch_size, devices)
    checkpoints, writes = Checkpoints(workdir, keep_checkpoints), jax.process_index() == 0
    start, state = _restore_or_init(trainer, checkpoints, writes)
    if start == trainer.steps:
        return
    state, preview = replicated(state, devices), _previewer(trainer, next(batches_from(0)))
    with (
        contextlib.closing(Journal(workdir, start)) if writes else contextlib.nullcontext() as journal,
        tqdm(
            initial=start, total=trainer.steps, desc="Training the translator", unit="step", disable=not writes
        ) as bar,
        stop_requests() as stop,
        _named_errors(),
    ):
        recent, since = [], time.perf_counter()
        for step, batch in zip(range(start + 1, trainer.steps + 1), batches_from(start), strict=False):
            state, metrics = step_function(state, batch)
            recent.append(metrics)
            jax.block_until_ready(recent[-2:-1])  # one step ahead keeps the device busy and the bar honest
            bar.update()
            logging_now = step % log_every == 0
            stopping = (logging_now or jax.process_count() == 1) and on_any_process(bool(stop))
            saving = step % checkpoint_every == 0 or step == trainer.steps or stopping
            if not (saving or logging_now):
                continue
            row = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(recent))
            if not np.isfinite(list(row.values())).all():
                raise diverged(step)
            row["images_per_s"] = len(recent) * trainer.batch_size / (time.perf_counter() - since)
            recent, since = [], time.perf_counter()
            if journal and saving:
                weights = jax.device_get(trainer.translator_weights(state))
                weights, figures = review(weights) if review else (weights, {})
                journal.scalars(step, row | figures)
                checkpoints.save(state, weights)
                journal.grid(step, preview(weights))
            elif journal:
                journal.scalars(step, row)
            if stopping:
                log.info("Stopped and saved at step %d. The same command goes on from there.", step)
                break
        on_any_process(False)  # none may leave while the first is still saving


def _restore_or_init(trainer: Trainer, checkpoints: Checkpoints, writes: bool) -> tuple[int, State]:
    if not checkpoints.steps():
        return 0, jax.device_get(trainer.init())
    start, state = checkpoints.restore("state", trainer.shapes())
    if start > trainer.steps:
        raise TrainingError(f"This translator is at step {start}, past steps={trainer.steps}. Use a new --workdir.")
    on_any_process(False)  # all have read it
    if writes:
        checkpoints.set_aside_after(start)
    log.info("Resuming from step %d, on a schedule of %d steps.", start, trainer.steps)
    return start, state


def _previewer(trainer: Trainer, batch: Batch) -> Callable[[Any], list[np.ndarray]]:
    columns = np.clip(_GRID_PIXELS // math.prod(batch["source"].shape[1:3]), 1, _GRID_COLUMNS)
    shown = {name: images[:columns] for name, images in batch.items()}
    shown["noise"] = np.random.default_rng(0).standard_normal((*shown["source"].shape[:3], 1), np.float32)
    translate = jax.jit(lambda weights, batch: to_uint8(trainer.method.translate(weights, to_inputs(batch))))
    return lambda weights: [shown["source"], np.asarray(translate(weights, shown)), shown["real"]]


@contextlib.contextmanager
def _named_errors() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise TrainingError(
                "The device ran out of memory. Set --config.micro_batch, or lower --config.batch_size or --config.crop."
            ) from error
        if jax.process_count() > 1:
            raise TrainingError(
                f"Contact with another process was lost, and the same commands resume. {error}"
            ) from error
        raise
