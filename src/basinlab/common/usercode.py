"""A user's own function or class in a study: given directly, or as "file.py:name"."""

import functools
import hashlib
import importlib
import inspect
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from basinlab.errors import InputError, suggest

Code = str | Callable[..., Any]


def name_of(code: Code) -> str:
    if isinstance(code, str):
        return code
    named = code.func if isinstance(code, functools.partial) else code
    return f"{named.__module__}:{getattr(named, '__qualname__', type(named).__qualname__)}"


class UserCode:
    """Calls the user's code. A file travels to workers as text, so they need no shared disk."""

    def __init__(self, code: Code):
        self.name = name_of(code)
        self._file_text: str | None = None
        self._given = None if isinstance(code, str) else code
        where, colon, _ = self.name.rpartition(":")
        if not colon:
            raise InputError(f"'{code}' names no function. Write 'file.py:name' or 'module:name'.")
        if self._given is None and where.endswith(".py"):
            if not Path(where).is_file():
                raise InputError(f"There is no file {where}, which '{code}' names.")
            self._file_text = Path(where).read_text(encoding="utf-8-sig")
        self.fingerprint = _digest(self._file_text or _source_of(self.load()))

    def load(self) -> Callable[..., Any]:
        if self._given is not None:
            return self._given
        where, _, name = self.name.rpartition(":")
        try:
            if self._file_text is None:
                module = importlib.import_module(where)
            else:
                module = _module_from(self._file_text, where)
        except Exception as error:
            raise InputError(f"Importing {where} failed: {error!r}.") from error
        if not hasattr(module, name):
            public = [key for key, value in vars(module).items() if callable(value)]
            raise InputError(f"{where} defines no '{name}'. {suggest(name, public)}")
        return getattr(module, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        function = self.load()
        try:
            return function(*arguments, **options)
        except Exception as error:
            raise InputError(f"{self.name} failed: {error!r}.") from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _module_from(text: str, path: str) -> types.ModuleType:
    name = f"_study_code_{_digest(text)[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)  # dataclasses look themselves up here
        module.__file__ = path
        try:
            exec(compile(text, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _source_of(code: Any) -> str:
    """Text that changes when the code does, or when a plain value that it reads does."""
    if isinstance(code, functools.partial):
        return _source_of(code.func) + repr((code.args, code.keywords))
    if not inspect.isfunction(code):
        members = vars(code if inspect.isclass(code) else type(code)).values()
        return "".join(_source_of(member) for member in members if inspect.isfunction(member))
    outside = inspect.getclosurevars(code)
    plain = {
        name: value
        for name, value in {**outside.globals, **outside.nonlocals}.items()
        if isinstance(value, int | float | str)
    }
    return _bytecode(code.__code__) + repr(sorted(plain.items())) + repr(code.__defaults__)


def _bytecode(code: types.CodeType) -> str:
    """Unlike source text, this exists for functions typed at a prompt too."""
    constants = [
        _bytecode(item) if inspect.iscode(item) else repr(item)
        for item in code.co_consts
        if not isinstance(item, frozenset)  # printed in an order that differs between processes
    ]
    return repr((code.co_code, code.co_names, constants))
