"""The error types that every package shares, and a hint for their messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that basinlab cannot use. The message names the cause and the fix."""


class RunError(RuntimeError):
    """A run that had to stop for a reason other than its input. What it finished is saved."""


def suggest(name: object, valid: Iterable[object]) -> str:
    """A sentence offering the valid name nearest to a mistyped one, or else listing them all."""
    names = {str(option).lower(): str(option) for option in valid}
    if len(parts := str(name).split(",")) > 1 and all(p.strip().lower() in names for p in parts):
        return "Give each name on its own; in a command, repeat the option."
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "There is none to choose."
