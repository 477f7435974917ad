"""Results as files: NumPy's .npz, holding arrays and one JSON description. Nothing is pickled."""

import importlib
import json
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from basinlab.errors import InputError

FORMAT = 1
DESCRIPTION = "basinlab_dynamics"
# Loading builds these types and no others.
MODULES = {
    "Attractor": "census_results",
    "Census": "census_results",
    "Continuum": "search_results",
    "FixedPoints": "search_results",
    "BasinMap": "basin_maps",
    "Plane": "planes",
    "EquilibriumCurves": "curves",
    "Bifurcation": "bifurcations",
    "Sweep": "sweep_results",
}


class Saveable:
    def save(self, path: str | Path, *, overwrite: bool = False) -> Path:
        """Writes the result to `path`, for `basinlab.dynamics.load`."""
        arrays: dict[str, Any] = {}
        description = json.dumps({"format": FORMAT, "result": _pack(self, arrays)})
        arrays[DESCRIPTION] = np.frombuffer(description.encode(), np.uint8)
        path = Path(path)
        if path.exists() and not overwrite and not is_saved_result(path):
            raise InputError(
                f"{path} exists and is not a saved result. Choose another name, or pass "
                "overwrite=True."
            )
        unfinished = path.with_name(path.name + ".partial")
        with unfinished.open("wb") as file:
            np.savez(file, **arrays)
        return unfinished.replace(path)


def is_saved_result(path: str | Path) -> bool:
    if not Path(path).is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{DESCRIPTION}.npy" in archive.namelist()


def load(path: str | Path) -> Any:
    """Reads a result written by its `save` method."""
    if not Path(path).exists():
        raise InputError(f"There is no file {path}.")
    if not is_saved_result(path):
        raise InputError(f"{path} is not a result saved by basinlab.dynamics.")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            description = json.loads(arrays[DESCRIPTION].tobytes())
            if description["format"] == FORMAT:
                return _unpack(description["result"], arrays)
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged: {error!r}") from error
    raise InputError(
        f"{path} has format {description['format']}, but this basinlab reads format {FORMAT}."
    )


def _pack(value: Any, arrays: dict) -> Any:
    if is_dataclass(value):
        content = {field.name: _pack(getattr(value, field.name), arrays) for field in fields(value)}
        return {"type": type(value).__name__, "fields": content}
    if isinstance(value, tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    module = importlib.import_module(f"basinlab.dynamics.{MODULES[value['type']]}")
    content = {name: _unpack(item, arrays) for name, item in value["fields"].items()}
    return getattr(module, value["type"])(**content)
