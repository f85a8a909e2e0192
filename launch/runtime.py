"""Process-wide settings for JAX, and the devices to train on. They take effect only before its first computation."""

import functools
import math
import os

import joblib
import platformdirs
from ml_collections import ConfigDict

from .. import translation

_MAX_CPU_DEVICES = 8
_NARROW = 32  # channels


def configure_jax() -> None:
    import jax

    # JAX would take most of a GPU's memory at once, and starve the detector's process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("cad2real") / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def place_training(config: ConfigDict) -> "translation.Placement":
    """On all devices, which the batch must divide by.

    A narrow network's operations are too small to share among a CPU's cores, so there the cores share the batch.
    """
    import jax

    configure_jax()
    optional, devices = _cores_are_devices(), jax.devices()
    if optional:
        narrow = config.model.width <= _NARROW and not config.micro_batch
        devices = devices[: math.gcd(config.batch_size, len(devices)) if narrow else 1]
    translation.check_divides(config.batch_size, len(devices), config.micro_batch)
    return translation.Placement(devices, optional)


@functools.cache
def _cores_are_devices() -> bool:
    """Makes them so, unless there is a GPU, or the user has chosen the devices or computed with them already."""
    import jax

    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if chosen or jax.distributed.is_initialized():
        return False
    try:
        jax.config.update("jax_num_cpu_devices", min(joblib.cpu_count(), _MAX_CPU_DEVICES))
    except RuntimeError:
        return False
    return jax.default_backend() == "cpu"
