"""Prepares a process to run pieces. It imports nothing heavy until the settings are in place."""

import gc
import importlib
import os
import platform
import signal
import threading
import time
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

if TYPE_CHECKING:
    from basinlab.studies.records import PieceRecord

# One thread for each worker: it is faster for small networks, and the order of a sum then never
# depends on the number of workers or cores.
ENVIRONMENT = {
    "PJRT_NPROC": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # so that workers can share a GPU
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",  # or else a large piece is taken for a leak
    "JAX_ENABLE_X64": "0",
}
_MOST_CACHED_PROGRAMS = 5_000
_SECONDS_BETWEEN_REPORTS = 0.2
_progress: Any = None


@cache
def _configure() -> None:
    os.environ.update(ENVIRONMENT)
    import jax
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)  # for libraries that were loaded before the line above
    # Machine code suits one processor, and a home folder may be shared by many.
    folder = platformdirs.user_cache_path("basinlab") / "jax" / platform.node()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and _prepare_cache(folder):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # An entry that a killed worker left half written only costs a compilation.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_default_matmul_precision", "highest")  # GPUs would drop to 10 bits


def _prepare_cache(folder: Path) -> bool:
    """Empties it when full. JAX's own limit on size reads every entry at each write."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if len(entries := list(folder.iterdir())) > _MOST_CACHED_PROGRAMS:
            for entry in entries:
                entry.unlink(missing_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def start_local(parent: int, progress: Any) -> None:
    """The first thing that a worker of the local pool does."""
    global _progress
    _progress = progress
    gc.set_threshold(100_000)  # the default spends a fifth of JAX's import on collecting nothing
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()


def _exit_without(parent: int) -> None:
    import psutil

    while os.getppid() == parent and psutil.pid_exists(parent):
        time.sleep(0.3)
    os._exit(1)


def warm_up() -> None:
    _configure()
    importlib.import_module("basinlab.studies.piece")


def work_on(pickled_piece: bytes) -> "PieceRecord":
    """Takes bytes, because unpickling a piece imports JAX, which must be configured first."""
    _configure()
    import cloudpickle

    from basinlab.studies.piece import run_piece

    piece, last_report = cloudpickle.loads(pickled_piece), 0.0

    def report(share: float) -> None:
        nonlocal last_report
        if _progress is not None and time.monotonic() > last_report + _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            _progress.put((piece.name, share))

    record = run_piece(piece, report)
    record.worker = f"{platform.node()}:{os.getpid()}"
    return record
