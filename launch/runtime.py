"""Process-wide settings for JAX. They take effect only before its first computation."""

import os

import platformdirs


def configure_jax() -> None:
    import jax

    # JAX would take most of a GPU's memory at once, and starve the detector's process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("cad2real") / "jax"))
