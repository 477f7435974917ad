"""Hashes that change when a user's data or code does, so that no run resumes on stale results."""

import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_INSTALLED.append(Path(__file__).parents[1])


class Read(NamedTuple):
    module: str
    dotted: str  # a name in it, or in one of its classes


def of_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def of_arrays(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(repr(array.shape).encode() + np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()


def of_code(code: Any) -> tuple[str, list[Read]]:
    """Covers the values that it reads and the user's own code that it calls, but not libraries.

    Also gives the names under which it may read them.
    """
    home = code.func if isinstance(code, functools.partial) else code
    reader = _Reader(str(getattr(home, "__module__", "")))
    return of_text(reader.text(code)), list(dict.fromkeys(reader.reads))


def is_installed(file: str) -> bool:
    """Whether a source file is Python's or a library's, and so not the user's own."""
    return file.startswith("<frozen") or any(map(Path(file).is_relative_to, _INSTALLED))


class _Reader:
    def __init__(self, home: str):
        self._home = home  # a module that counts as the user's even if it is installed
        self.reads: list[Read] = []
        self._seen: dict[int, Any] = {}  # holds the values, so that no id is reused

    def text(self, value: Any) -> str:
        if value is None or isinstance(value, int | float | complex | str | bytes | Path):
            return repr(value)
        if isinstance(value, tuple):
            return f"({', '.join(map(self.text, value))})"
        if id(value) in self._seen:
            return "again"
        self._seen[id(value)] = value
        if hasattr(type(value), "__array__"):
            with suppress(TypeError, ValueError, RuntimeError):  # random keys, tensors in a graph
                array = np.asarray(value)
                return self.text(array.tolist()) if array.dtype.hasobject else of_arrays(array)
            return repr(value)
        if isinstance(value, set | frozenset):  # their order differs between processes
            return repr(sorted(map(self.text, value)))
        return self.text(tuple(self._parts(value)))

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list):
            yield from value
        elif isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            yield value.fget
        elif inspect.ismethod(value):
            yield from (value.__func__, value.__self__)
        elif inspect.iscode(value):  # unlike source text, this exists at a prompt too
            yield from (value.co_code, value.co_names, value.co_consts)
        elif (inner := inspect.unwrap(value)) is not value:
            yield inner
        elif not self._is_own(getattr(value, "__module__", None)):
            yield getattr(value, "__qualname__", type(value).__qualname__)
        elif inspect.isfunction(value):
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            yield from self._read_by(value)
        elif inspect.isclass(value):
            yield value.__bases__
            members = vars(value).items()
            for name, member in members:
                if callable(member) or not name.startswith("_"):
                    self.reads.append(Read(value.__module__, f"{value.__qualname__}.{name}"))
                    yield name, member
        else:
            yield from (type(value), getattr(value, "__dict__", None))

    def _read_by(self, function: types.FunctionType) -> Iterator[Any]:
        steps = list(_instructions(function.__code__))
        names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
        values = [function.__globals__.get(name) for name in names]
        self.reads += [Read(function.__module__, name) for name in names]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                values.append(cell.cell_contents)
        for value in values:
            if not inspect.ismodule(value):
                yield value
            elif self._is_own(value.__name__):
                names = [step.argval for step in steps if step.opcode in dis.hasname]
                self.reads += [Read(value.__name__, name) for name in names]
                yield from (vars(value).get(name) for name in names)

    def _is_own(self, module: str | None) -> bool:
        if module in (self._home, "__main__"):
            return True
        file = getattr(sys.modules.get(str(module)), "__file__", None)
        return file is not None and not is_installed(file)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _instructions(constant)
