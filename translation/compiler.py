"""`jax.jit`, with the options that suit our programs."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# For each new shape, XLA compiles and times many Triton kernels for every matrix product. cuBLAS needs none of that.
_QUICK: dict[str, dict[str, Any]] = {"gpu": {"xla_gpu_enable_triton_gemm": False}}
_BY_PLATFORM: dict[str, dict[str, Any]] = {
    "cpu": {
        # Matrix products go to Eigen, which runs large batched ones up to 1.6 times as fast as YNNPACK does.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE",
        # By default a device that waits 40 s for another ends the process, as after a laptop's sleep.
        "xla_cpu_collective_call_terminate_timeout_seconds": 7 * 24 * 3600,
    },
    "gpu": {
        **_QUICK["gpu"],
        # A whole step becomes one CUDA graph, in which kernels that do not depend on each other run side by side.
        "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONVOLUTION,DYNAMIC_SLICE_FUSION",
        "xla_gpu_graph_min_graph_size": 1,
        "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
    },
}


@functools.cache
def _options(quick: bool) -> dict[str, Any]:
    if jax.default_backend() == "gpu" and jax.process_count() > 1:
        return {}  # collectives must keep their order, and have not been tried in a CUDA graph
    options = (_QUICK if quick else _BY_PLATFORM).get(jax.default_backend(), {})
    try:
        jax.jit(abs, compiler_options=options).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:  # XLA renames its options between releases
        return {}
    return options


def tuned_jit(function: Callable[..., Any], **options: Any) -> Any:
    """For a program that runs many times."""
    return jax.jit(function, compiler_options=_options(quick=False), **options)


def quick_jit(function: Callable[..., Any]) -> Any:
    """For one that is compiled for many shapes, and runs a few times with each."""
    return jax.jit(function, compiler_options=_options(quick=True))
