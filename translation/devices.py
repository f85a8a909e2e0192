"""Maps one training step onto the host's devices: `jit` for one and `pmap` for several."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from .errors import TrainingError


class BatchAxis(NamedTuple):
    """How a step sees the other devices' shares of the batch. With no name, there are none."""

    name: str | None = None
    devices: int = 1

    def mean(self, tree: Any) -> Any:
        return jax.lax.pmean(tree, self.name) if self.name else tree

    def gather(self, x: jax.Array) -> jax.Array:
        return jax.lax.all_gather(x, self.name, tiled=True) if self.name else x

    def own_share(self, x: jax.Array) -> jax.Array:
        return x.reshape(self.devices, -1, *x.shape[1:])[jax.lax.axis_index(self.name)] if self.name else x


def check_divides(batch_size: int, devices: int | None = None) -> None:
    count = devices or jax.local_device_count()
    if batch_size % count:
        raise TrainingError(
            f"A batch of {batch_size} cannot be shared among {count} devices. Set --config.batch_size to a multiple "
            f"of {count}, or hide some with CUDA_VISIBLE_DEVICES."
        )


def map_step(step: Callable[..., Any], batch_size: int, devices: Sequence[Any] | None = None) -> Callable[..., Any]:
    """Compiles `step(state, batch, axis)`, whose results must be the same on every device. The state is donated."""
    devices = devices or jax.local_devices()
    count = len(devices)
    if count == 1:
        return jax.jit(functools.partial(step, axis=BatchAxis()), donate_argnums=0)
    check_divides(batch_size, count)
    on_each = functools.partial(step, axis=BatchAxis("batch", count))
    mapped = jax.pmap(on_each, "batch", in_axes=(None, 0), out_axes=None, devices=devices, donate_argnums=0)
    return lambda state, batch: mapped(state, jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch))
