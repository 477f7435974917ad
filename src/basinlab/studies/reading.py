"""Finding, reading, changing and writing study files."""

import copy
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import TypeAdapter, ValidationError

from basinlab.common.usercode import name_of
from basinlab.data.tasks.pictures import Images
from basinlab.errors import InputError, suggest
from basinlab.studies import catalogue
from basinlab.studies.spec import Study, flatten

StudyLike = str | os.PathLike[str] | Mapping[str, Any] | Study

# Keys whose value may be a file, or "file.py:name". They are read relative to the study file.
_PATH_KEYS = ("source", "file", "joint_angles", "function", "module")
MAX_FILE_BYTES = 1_000_000
_STUDY = TypeAdapter(Study)


def read_study(
    study: StudyLike,
    changes: Mapping[str, Any] | None = None,
    data: str | os.PathLike[str] | None = None,
    pattern: str | None = None,
) -> Study:
    """A built-in study, a TOML file, a dict or a Study, with `changes` made by dotted key."""
    if isinstance(study, Study | Mapping):
        table, folder = study.model_dump() if isinstance(study, Study) else dict(study), Path.cwd()
    else:
        file = catalogue.find(study)
        table, folder = _read_file(file), file.parent
    original = validate(_STUDY, _anchored(table, folder))
    wanted = flatten(dict(changes or {}))
    if pattern is not None:
        wanted["task.pattern"] = pattern
    wanted = _anchored(wanted, Path.cwd())
    if data is not None:
        if original.task.data_key is None:
            raise InputError(f"The task '{original.task.kind}' makes its own data; omit --data.")
        path = Path(data).expanduser()
        # A bare word may be the name of built-in images.
        named = isinstance(data, str) and not path.exists()
        wanted[f"task.{original.task.data_key}"] = data if named else str(path.resolve())
        if isinstance(original.task, Images) and original.task.is_built_in:
            wanted.setdefault("task.exclude", [])  # those names belong to the built-in images
    for name, factor in original.vary.items():
        if clash := factor.varied_keys() & set(wanted):
            raise InputError(f"The study varies '{min(clash)}'. Set vary.{name}.levels instead.")
    return _with_varied_files(changed(original, wanted), folder)


def changed(study: Study, changes: Mapping[str, Any]) -> Study:
    """Sets dotted keys. Where `kind` changes, the keys that both kinds have keep their values."""
    table = study.model_dump(exclude_none=True)
    for key, value in changes.items():
        set_key(table, key, value)
    while True:
        try:
            return _STUDY.validate_python(table)
        except ValidationError as error:
            first = error.errors()[0]
            parent, path = _walk(table, first["loc"])
            stray = first.get("ctx", {}).get("key")
            if not stray or f"{path}.kind" not in changes or f"{path}.{stray}" in changes:
                raise _explained(error, table) from None
            del parent[stray]


def set_key(table: dict[str, Any], dotted: str, value: Any) -> None:
    *parents, last = dotted.split(".")
    for depth, key in enumerate(parents):
        if depth == 1 and parents[0] in ("stages", "tests") and key not in table:
            hint = suggest(key, table)
            raise InputError(f"Cannot set {dotted}: {parents[0]} has no '{key}'. {hint}")
        table = table.setdefault(key, {})
        if not isinstance(table, dict):
            raise InputError(f"Cannot set {dotted}: '{key}' is a value, not a table.")
    table[last] = copy.copy(value)


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is written as in TOML, or is a bare word."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set needs KEY=VALUE, as in replicates=5; got '{text}'.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value


def validate(adapter: TypeAdapter[Any], table: Any, where: str = "") -> Any:
    try:
        return adapter.validate_python(table)
    except ValidationError as error:
        raise _explained(error, table, where) from None


def as_plain_data(study: Study) -> dict[str, Any]:
    """Every setting, defaults included, with functions replaced by their names."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items() if item is not None}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, int | float | str):
            return value
        return name_of(value) if callable(value) else str(value)

    return plain(study.model_dump())


def from_plain_data(table: dict[str, Any]) -> Study:
    return validate(_STUDY, table)


def as_toml(study: Study) -> str:
    return tomli_w.dumps(as_plain_data(study))


def _read_file(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over 1 MB, the limit for a study file.")
    try:
        return {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def names_a_file(dotted: str) -> bool:
    """The keys below `options` are the user's own, whatever they are called."""
    *parents, last = dotted.split(".")
    return last in _PATH_KEYS and "options" not in parents


def _anchored(table: dict[str, Any], folder: Path, prefix: str = "") -> dict[str, Any]:
    """A copy in which paths that exist below `folder` are absolute, so that the study replays."""
    result = {}
    for key, value in table.items():
        if isinstance(value, dict):
            value = _anchored(value, folder, f"{prefix}{key}.")
        elif names_a_file(f"{prefix}{key}") and isinstance(value, str | os.PathLike):
            file, marker, name = os.fspath(value).partition(".py:")
            path = folder / Path(file + marker[:-1]).expanduser()
            value = f"{path.resolve()}{marker[-1:]}{name}" if path.exists() else os.fspath(value)
        result[key] = value
    return result


def _with_varied_files(study: Study, folder: Path) -> Study:
    """Files that are levels keep their names as labels, and are found like any other."""
    factors = {
        f"vary.{name}": {"levels": {str(n): _anchored({key: n}, folder) for n in factor.levels}}
        for name, factor in study.vary.items()
        if (key := factor.key) and names_a_file(key)
    }
    return changed(study, factors) if factors else study


def _walk(table: Any, location: tuple[Any, ...]) -> tuple[Any, str]:
    """The value at an error's location and its dotted key, without pydantic's union labels."""
    keys = []
    for key in location:
        is_label = isinstance(table, dict) and key == table.get("kind") and key not in table
        in_list = isinstance(table, list | tuple) and isinstance(key, int) and key < len(table)
        if in_list or (isinstance(table, dict) and key in table and not is_label):
            table = table[key]
            keys.append(str(key))
    return table, ".".join(keys)


def _explained(error: ValidationError, table: Any, where: str = "") -> InputError:
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "unknown_key")
    first = problems[0]
    context, path = first.get("ctx", {}), _walk(table, first["loc"])[1]
    if first["type"] == "missing":
        text = f"the key '{first['loc'][-1]}' is missing"
    elif first["type"] == "union_tag_not_found":
        text = "the key 'kind' is missing"
    elif first["type"] == "union_tag_invalid":
        kinds = context["expected_tags"].replace("'", "").split(", ")
        text = f"there is no kind '{context['tag']}'. {suggest(context['tag'], kinds)}"
    elif first["type"] in ("value_error", "unknown_key"):
        text = first["msg"].removeprefix("Value error, ")
    else:
        here = [p["msg"] for p in problems if _walk(table, p["loc"])[1] == path]
        wishes = " or ".join(dict.fromkeys(m.removeprefix("Input should be ") for m in here))
        verb = "must be " if first["msg"].startswith("Input should be") else ""
        text = f"{verb}{wishes}, but is {first['input']!r}"
    place = ".".join(filter(None, [where, path])) or "the study"
    return InputError(f"In {place}: {text.rstrip('.')}{'' if text.endswith('?') else '.'}")
