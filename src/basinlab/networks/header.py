"""Tells basinlab's safetensors files from others, without importing the networks."""

from os import PathLike

import safetensors

KEY = "basinlab"


def is_saved_network(path: str | PathLike[str]) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return KEY in (file.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False
