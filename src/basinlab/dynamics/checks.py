"""Turns what the user gave into arrays, or says what is wrong with it."""

from numbers import Integral
from typing import Any

import numpy as np

from basinlab.errors import InputError


def as_array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()
    try:
        array = np.asarray(values)
    except (ValueError, RuntimeError) as error:  # the latter from a list of tensors in a graph
        raise InputError(f"The {name} must be numbers in rows of equal length: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} must be real numbers, but got values of type {array.dtype}.")
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def as_starts(starts: Any, name: str = "starts") -> np.ndarray:
    """(n, d) in float32 or float64. It may be the user's own array, so it is never written to."""
    array = as_array(starts, name)
    if array.size == 0:
        raise InputError(
            f"There are no {name}: expected shape (n, d) with at least one row and one column, "
            f"but got shape {array.shape}."
        )
    if array.ndim != 2:
        raise InputError(
            f"The {name} must have shape (n, d), one state in each row, but got shape "
            f"{array.shape}. Use reshape(1, -1) for one state, or reshape(n, -1) for n of them."
        )
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        rows = np.flatnonzero(~np.isfinite(array).all(axis=1))
        raise InputError(
            f"The {name} must be finite, but {len(rows)} of {len(array)} rows hold NaN or "
            f"infinity; the first is row {rows[0]}."
        )
    return array


def as_input(input: Any, width: int | None) -> np.ndarray:
    array = np.array(as_array(input, "input"), np.float64)
    if width is not None:
        if array.size != width or array.squeeze().ndim > 1:
            raise InputError(
                f"The model takes an input of width {width}, but got {array.size} "
                f"(shape {array.shape})."
            )
        array = array.reshape(width)
    if not np.isfinite(array).all():
        raise InputError(f"The input must be finite, but got {array}.")
    return array


def as_count(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= (most or int(value)):
        bounds = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {bounds}, but got {value!r}.")
    return int(value)


def as_trajectories(trajectories: Any, name: str = "trajectories") -> list[np.ndarray]:
    """Arrays of (steps, d), from one with states along its last axis or from a list of such."""
    parts = trajectories if isinstance(trajectories, list | tuple) else [trajectories]
    if len(parts) == 2 and hasattr(parts[0], "detach") and isinstance(parts[1], tuple):
        raise InputError(
            f"The {name} are an nn.LSTM's output, which lacks c at all but the last step. "
            "Run it one step at a time, and join each step's h and c."
        )
    arrays = [as_array(part, name) for part in parts]
    if all(array.ndim < 2 for array in arrays):  # the states of one trajectory
        arrays = [as_array(arrays, name)]
    if len({a.shape[-1:] for a in arrays}) != 1 or any(a.ndim < 2 or not a.size for a in arrays):
        raise InputError(
            f"The {name} must have shape (..., steps, d) with one width d, but got "
            f"{', '.join(str(array.shape) for array in arrays[:5])}."
        )
    return [path for array in arrays for path in array.reshape(-1, *array.shape[-2:])]


def as_states(trajectories: Any, name: str) -> np.ndarray:
    paths = as_trajectories(trajectories, name)
    return as_starts(paths[0] if len(paths) == 1 else np.vstack(paths), name)


def as_grid(xlim: Any, ylim: Any, resolution: Any) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced x and y, both ends included."""
    counts = [resolution] * 2 if np.ndim(resolution) == 0 else list(resolution)
    if len(counts) != 2:
        raise InputError(f"resolution must be one number or two, but got {resolution!r}.")
    counts = [as_count(count, "resolution", 2) for count in counts]
    if counts[0] * counts[1] > 10**8:
        raise InputError(f"A grid may have 100 million points, but got {counts[0]} x {counts[1]}.")
    lines = []
    for name, limits, count in zip(("xlim", "ylim"), (xlim, ylim), counts, strict=True):
        ends = as_array(limits, name).astype(np.float64)
        if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
            raise InputError(f"{name} must be (low, high) with low < high, but got {limits!r}.")
        lines.append(np.linspace(ends[0], ends[1], count))
    return lines[0], lines[1]
