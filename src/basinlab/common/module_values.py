"""Carries values that a script has set on its own modules, as by `params.gain = 2`, to workers.

A worker imports those modules anew, and would otherwise see only what their files say.
"""

import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

import cloudpickle

from basinlab.common.fingerprints import Read, is_installed


def collect(reads: Iterable[Read]) -> dict[Read, bytes]:
    values = {}
    for read in reads:
        module = sys.modules.get(read.module)
        # The script itself travels whole, and files that a study names are never imported.
        if getattr(module, "__spec__", None) is None or read.module == "__main__":
            continue
        if not (file := getattr(module, "__file__", None)) or is_installed(file):
            continue
        # What is not there, or cannot travel, stays as the worker's own import makes it.
        with suppress(Exception):
            owner, name = _place(read)
            if _is_data(value := vars(owner)[name], owner):
                values[read] = cloudpickle.dumps(value)
    return values


def restore(values: dict[Read, bytes]) -> None:
    for read, pickled in values.items():
        if read.module in sys.modules:
            setattr(*_place(read), cloudpickle.loads(pickled))


def _place(read: Read) -> tuple[Any, str]:
    *classes, name = read.dotted.split(".")
    return reduce(getattr, classes, sys.modules[read.module]), name


def _is_data(value: Any, owner: Any) -> bool:
    """A module's functions count, since a script may swap one for another. Methods do not."""
    if inspect.isclass(owner):
        return not hasattr(value, "__get__")
    return not (inspect.ismodule(value) or inspect.isclass(value))
