"""Orbax checkpoints. Each holds the whole training `state`, and the `translator` weights that inference needs."""

import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from .errors import TrainingError
from .steps import State

log = logging.getLogger(__name__)


class Checkpoints:
    """Keeps the last few. They are plain host arrays, so they open on any number of devices."""

    def __init__(self, workdir: Path, keep: int = 2) -> None:
        self._folder, self._keep = workdir.resolve() / "checkpoints", keep

    def _manager(self, writing: bool) -> ocp.CheckpointManager:
        if writing:
            self._folder.mkdir(exist_ok=True)
        own = jax.process_index()  # each process acts alone, and waits for no other
        alone = ocp.options.MultiprocessingOptions(own, {own}, f"process-{own}")
        options = ocp.CheckpointManagerOptions(
            max_to_keep=self._keep,
            multiprocessing_options=alone,
            create=False,
            cleanup_tmp_directories=writing,
            enable_async_checkpointing=False,
        )
        return ocp.CheckpointManager(self._folder, options=options, item_names=("state", "translator"))

    def steps(self) -> list[int]:
        return sorted(int(entry.name) for entry in self._folder.glob("*") if entry.name.isdigit())

    def save(self, state: State, translator: Any) -> None:
        state, translator = jax.device_get((state, translator))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise diverged(int(state.step))
        items = ocp.args.Composite(state=ocp.args.StandardSave(state), translator=ocp.args.StandardSave(translator))
        try:
            with self._manager(writing=True) as manager:
                manager.save(int(state.step), args=items, force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a failed write as a ValueError
            cause = str(error).splitlines()[0][:200]
            raise TrainingError(
                f"{self._folder} could not be written ({cause}). Free some space and run again."
            ) from error

    def restore(self, item: str, like: Any, only: int | None = None) -> tuple[int, Any]:
        """The newest `item` that is whole, or that of the step `only`, with its step. `like` gives the shapes."""
        template = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
        wanted = ocp.args.Composite(**{item: ocp.args.StandardRestore(template)})
        for step in [only] if only else reversed(self.steps()):
            try:
                with self._manager(writing=False) as manager:
                    return step, manager.restore(step, args=wanted)[item]
            except Exception as error:  # a torn file surfaces as whatever its parser raises
                log.warning("%s is damaged (%s), and is passed over.", self._folder / str(step), type(error).__name__)
        raise TrainingError(f"{self._folder} holds no checkpoint that can be read. Train again in a new --workdir.")

    def set_aside_after(self, step: int) -> None:
        """Moves damaged checkpoints out of the way of the ones that will replace them."""
        for later in (number for number in self.steps() if number > step):
            copies = len(list(self._folder.parent.glob("damaged-*")))
            (self._folder / str(later)).rename(self._folder.parent / f"damaged-{later}-{copies}")


def diverged(step: int) -> TrainingError:
    return TrainingError(
        f"Training diverged by step {step}: a loss or weight is not finite. Nothing was saved over the last good "
        "checkpoint. Train in a new --workdir with a lower --config.learning_rate."
    )
