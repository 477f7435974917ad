"""Results as plain text and plain data."""

from typing import Any

import numpy as np


def state_text(state: np.ndarray) -> str:
    numbers = [f"{0.0 if abs(value) < 1e-14 else value:.5g}" for value in state[:3]]
    return f"({', '.join(numbers)}{', ...' if len(state) > 3 else ''})"


def table_text(title: str, header: list[str], rows: list[list[str]], total: int) -> str:
    if not rows:
        return title
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows]]
    more = [f"and {total - len(rows):,} more"] if total > len(rows) else []
    return "\n".join([title, *lines, *more])


def plain(value: Any) -> Any:
    """Arrays and numbers as JSON takes them: complex as [real, imaginary], non-finite as None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
