"""Process-wide settings for JAX, and the devices to train on."""

import functools
import math
import os
from collections.abc import Sequence
from typing import Any

import joblib
import platformdirs
from ml_collections import ConfigDict

from .. import translation
from ..data.processes import return_freed_memory

_MAX_CORES = 8
_NARROW = 32  # channels


@functools.cache
def configure_jax() -> None:
    import jax

    # JAX would take most of a GPU's memory at once, and starve the detector's process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("cad2real") / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    jax.monitoring.register_event_duration_secs_listener(_after_compiling)


def _after_compiling(event: str, duration_secs: float, **_: Any) -> None:
    """The compiler leaves a gigabyte of freed scraps, in which no large array fits."""
    if event.endswith("backend_compile_duration") and duration_secs > 1:
        return_freed_memory()


def training_devices(config: ConfigDict) -> Sequence[Any]:
    """All devices, which the batch must divide by.

    A narrow network's operations are too small to share among a CPU's cores, so there the cores share the batch.
    """
    import jax

    configure_jax()
    devices, cores = jax.devices(), math.gcd(config.batch_size, min(joblib.cpu_count(), _MAX_CORES))
    one_cpu = len(devices) == 1 and devices[0].platform == "cpu"
    if one_cpu and cores > 1 and config.model.width <= _NARROW and not config.micro_batch:
        return translation.cores_as_devices(cores)
    translation.check_divides(config.batch_size, len(devices), config.micro_batch)
    return devices
