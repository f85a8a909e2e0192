"""Maps one training step onto devices: `jit` for one, `pmap` for a node's, and `shard_map` across processes."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import xla_client

from .compiler import tuned_jit
from .errors import TrainingError

_HEARTBEAT_S = 30  # how long the others outlive a process that was killed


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


def join_cluster(coordinator: str, index: int, count: int) -> None:
    """Makes this process one of `count`, with all the devices that it sees. Call it before any computation."""
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        cluster_detection_method="deactivate",  # under SLURM it would take one GPU a process
        heartbeat_timeout_seconds=_HEARTBEAT_S,
        coordinator_bind_address=coordinator if coordinator.startswith(("localhost:", "127.")) else None,
    )


def on_any_process(flag: bool) -> bool:
    """Whether any process gave true. It returns once all have called it."""
    return bool(multihost_utils.process_allgather(np.array(flag)).any()) if jax.process_count() > 1 else flag


def check_divides(batch_size: int, count: int, micro_batch: int = 0) -> None:
    if batch_size % count:
        raise TrainingError(
            f"A batch of {batch_size} cannot be shared among {count} devices. Set --config.batch_size to a multiple "
            f"of {count}, or hide some with CUDA_VISIBLE_DEVICES."
        )
    if 0 < micro_batch < (share := batch_size // count) and share % micro_batch:
        raise TrainingError(
            f"A device's share of {share} images does not divide by --config.micro_batch={micro_batch}."
        )


@functools.cache
def cores_as_devices(count: int) -> list[Any]:
    """CPU devices that each compute on one thread. They have a client of their own, which leaves JAX's as it is."""
    with mock.patch.dict(os.environ, PJRT_NPROC="1"):
        client: Any = xla_client.make_cpu_client(num_devices=count)
    return client.devices()


def map_step(step: Callable[..., Any], batch_size: int, devices: Sequence[Any] = ()) -> Any:
    """Compiles `step(state, batch, axis)`, whose results must be the same on every device. The state is donated.

    The result takes this process's share of the batch. Without `devices`, it runs on all.
    """
    devices = devices or jax.devices()
    count = len(devices)
    if count == 1:
        return tuned_jit(functools.partial(step, axis=BatchAxis()), donate_argnums=0)
    check_divides(batch_size, count)
    if jax.process_count() > 1:  # where `pmap` cannot donate a replicated state
        return _across_processes(step, devices)
    if devices[0] not in jax.devices():  # cores, which need options that `pmap` cannot pass to the compiler
        return sharded(step, Mesh(np.array(devices), "batch"))
    on_each = functools.partial(step, axis=BatchAxis("batch", count))
    mapped = jax.pmap(on_each, "batch", in_axes=(None, 0), out_axes=None, devices=devices, donate_argnums=0)
    return lambda state, batch: mapped(state, jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch))


def replicated(state: Any, devices: Sequence[Any] = ()) -> Any:
    """The state as a step returns it. Given host arrays first, a step on several devices would be traced twice."""
    devices = devices or jax.devices()
    if len(devices) == 1 or jax.process_count() > 1:
        return state
    return jax.device_put(state, NamedSharding(Mesh(np.array(devices), "batch"), PartitionSpec()))


def sharded(step: Callable[..., Any], mesh: Any) -> Any:
    """The step over a mesh with one axis, `batch`. Unchecked, or `grad` would sum over the devices before our mean."""
    on_each, whole = functools.partial(step, axis=BatchAxis("batch", mesh.size)), PartitionSpec()
    mapped = jax.shard_map(
        on_each, mesh=mesh, in_specs=(whole, PartitionSpec("batch")), out_specs=whole, check_vma=False
    )
    places = NamedSharding(mesh, whole), NamedSharding(mesh, PartitionSpec("batch"))
    return tuned_jit(mapped, in_shardings=places, donate_argnums=0)


def _across_processes(step: Callable[..., Any], devices: Sequence[Any]) -> Callable[..., Any]:
    mesh = Mesh(np.array(sorted(devices, key=lambda device: device.process_index)), "batch")
    mapped = sharded(step, mesh)

    def spread(tree: Any, *axes: str) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.make_array_from_process_local_data(sharding, jax.device_get(tree))

    def call(state: Any, batch: Any) -> Any:
        is_local = getattr(jax.tree.leaves(state)[0], "is_fully_addressable", True)  # before the first step
        return mapped(spread(state) if is_local else state, spread(batch, "batch"))

    return call
