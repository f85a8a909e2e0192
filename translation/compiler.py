"""`jax.jit`, with the options that suit our programs."""

import functools
from collections.abc import Callable
from typing import Any

import jax

_ON_A_CPU = {
    # Matrix products go to Eigen, which runs large batched ones up to 1.6 times as fast as YNNPACK does.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE",
    # By default a device that waits 40 s for another ends the process, as after a laptop's sleep.
    "xla_cpu_collective_call_terminate_timeout_seconds": 7 * 24 * 3600,
}


@functools.cache
def _options() -> dict[str, Any]:
    try:
        jax.jit(abs, compiler_options=_ON_A_CPU).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:  # XLA renames its options between releases
        return {}
    return _ON_A_CPU if jax.default_backend() == "cpu" else {}


def tuned_jit(function: Callable[..., Any], **options: Any) -> Any:
    return jax.jit(function, compiler_options=_options(), **options)
