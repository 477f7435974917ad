"""Writing files so that nothing is lost: to a free path, and either whole or not at all."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from basinlab.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    """Makes any missing folders too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path, *, overwrite: bool = False, otherwise: str = "delete it") -> None:
    """For before the slow part, so that no work is lost to a path that cannot be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or {otherwise}.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write to.")


def numbered(path: Path) -> Iterator[Path]:
    """NAME, NAME-2, NAME-3 and so on."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in count(2))
