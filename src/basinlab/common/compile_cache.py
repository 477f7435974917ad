"""Keeps JAX's compiled programs on disk, in processes that are basinlab's own."""

import os
import platform
import warnings

_MOST_PROGRAMS = 5_000


def keep_compiled_programs() -> None:
    """Changes JAX's global settings, so only commands and workers call it, never the library."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    import jax
    import platformdirs

    # Machine code suits one processor, and a home folder may be shared by many.
    folder = platformdirs.user_cache_path("basinlab") / "jax" / platform.node()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # JAX's own limit on size would read every entry at each write.
        if len(entries := list(folder.iterdir())) > _MOST_PROGRAMS:
            for entry in entries:
                entry.unlink(missing_ok=True)
    except OSError:
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.01)
    # A full disk, or an entry that a killed process left half written, only costs a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
