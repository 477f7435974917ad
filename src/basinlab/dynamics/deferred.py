"""Stacks of matrices that are too large to hold, computed a few rows at a time on demand."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from basinlab.errors import InputError

HELD = 2**25  # numbers: 256 MB
MOST = 2**29  # 4 GB


class Deferred:
    def __init__(self, compute: Callable[[slice], np.ndarray], shape: tuple[int, ...]) -> None:
        self._compute, self.shape = compute, shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._compute(rows)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        check_fits(self.shape)
        return self[:]

    def __reduce__(self) -> tuple:
        return np.asarray, (np.asarray(self),)


def deferred(compute: Callable[[slice], np.ndarray], shape: tuple[int, ...]) -> Any:
    return compute(slice(None)) if math.prod(shape) <= HELD else Deferred(compute, shape)


def check_fits(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST:
        raise InputError(
            f"The matrices of {shape[0]:,} points would take {math.prod(shape) / 2**27:.0f} GB; "
            "the limit is 4 GB. Take them one at a time, with .jacobian(index)."
        )
