"""NumPy's .npy and .npz files, opened so that they run no code."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from basinlab.errors import InputError

EXTENSIONS = (".npy", ".npz")
MAX_UNPACKED_BYTES = 4 * 10**9


@contextmanager
def opened_arrays(path: str | PathLike[str], only: str) -> Iterator[Mapping[str, np.ndarray]]:
    """The arrays by name, each read when asked for. That of a .npy file is called `only`."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield {only: np.asarray(loaded)}
            return
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over the limit of 4 GB. Save fewer rows.")
            yield loaded
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: it is damaged, is no NumPy file, or holds Python objects (as "
            "rows of unequal length are), which are never loaded. Pad the rows to one length, and "
            "save plain arrays with numpy.save or numpy.savez."
        ) from error
