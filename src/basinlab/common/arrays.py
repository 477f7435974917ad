"""Small operations on arrays that several packages need."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most so many items, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From every row of `first` to every row of `second`, in float64."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    return np.maximum((first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T, 0)


def grey_levels(pixels: np.ndarray) -> np.ndarray:
    """Pixels in [0, 1] as bytes. Others are clipped, and NaN is black."""
    return np.rint(255.0 * np.nan_to_num(pixels).clip(0, 1)).astype(np.uint8)


def for_json(value: Any) -> Any:
    """Arrays and numbers as JSON takes them: complex as [real, imaginary], non-finite as None."""
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    array = np.asarray(value)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
