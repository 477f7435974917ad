"""Comparing names, and phrases that notes and errors share."""

import unicodedata
from collections.abc import Iterable


def folded(name: str) -> str:
    """A name without the differences of case and encoding that systems and typists introduce."""
    return unicodedata.normalize("NFKC", name).casefold()


def some(names: Iterable[object], shown: int = 5) -> str:
    """The first few names, and how many more there are."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - shown:,} more" if len(words) > shown else ""
    return ", ".join(words[:shown]) + rest
