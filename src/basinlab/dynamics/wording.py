"""Plain text for the results' reprs."""

import numpy as np


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
