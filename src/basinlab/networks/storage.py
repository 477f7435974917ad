"""Networks as safetensors files: arrays, and a JSON description that holds no code."""

import dataclasses
import json
from os import PathLike
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
import safetensors
import safetensors.numpy

from basinlab import networks
from basinlab.common.files import check_writable, write_atomically
from basinlab.errors import InputError
from basinlab.networks.base import Network, named_weights, weight_name
from basinlab.networks.header import KEY, is_saved_network

FORMAT = 1


def to_bytes(network: Any) -> bytes:
    """The file's content. Of a user's own module only the weights are kept."""
    if _is_ours(network):
        arrays: dict[str, Any] = {}
        layout = _describe(network, "", arrays)
    else:
        arrays, layout = named_weights(network), None
    return safetensors.numpy.save(
        {name: np.asarray(array, order="C") for name, array in arrays.items()},
        metadata={KEY: json.dumps({"format": FORMAT, "network": layout})},
    )


def save(network: Any, path: str | PathLike[str]) -> None:
    """Writes a network to a new file."""
    path = Path(path)
    check_writable(path)
    write_atomically(path, to_bytes(network))


def load(path: str | PathLike[str], like: Any = None) -> Any:
    """Reads a saved network. A user's own module needs `like`, an instance of the same shape."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    if not is_saved_network(path):
        raise InputError(f"{path} is not a network saved by basinlab, or it is cut short.")
    with safetensors.safe_open(path, "numpy") as file:
        header = file.metadata()[KEY]
    arrays = safetensors.numpy.load_file(path)
    try:
        return _rebuild(json.loads(header), arrays, like)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: its description is unusable ({error!r}).") from error


def _rebuild(header: dict[str, Any], arrays: dict[str, Any], like: Any) -> Any:
    if header["format"] > FORMAT:
        raise InputError("was saved by a newer basinlab. Upgrade to open it.")
    if header["network"] is not None:
        return _assemble(header["network"], arrays)
    if like is None:
        raise InputError(
            "holds the weights of a custom module, whose code is never stored. "
            "Open it with basinlab.load(path, like=an_instance_of_that_module)."
        )
    expected = {name: weight.shape for name, weight in named_weights(like).items()}
    found = {name: array.shape for name, array in arrays.items()}
    if expected != found:
        raise InputError(f"holds weights {found}, but `like` has {expected}.")
    return jax.tree.map_with_path(lambda path, leaf: arrays.get(weight_name(path), leaf), like)


def _own_class(name: str) -> Any:
    """A file can only name the package's own classes, so loading one runs no foreign code."""
    found = getattr(networks, name) if name in networks.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Network) else None


def _is_ours(value: Any) -> bool:
    return _own_class(type(value).__name__) is type(value)


def _describe(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    prefix = f"{name}." if name else ""
    if eqx.is_array(value):
        arrays[name] = value
        return {"array": name}
    if _is_ours(value):
        fields = {
            field.name: _describe(getattr(value, field.name), prefix + field.name, arrays)
            for field in dataclasses.fields(value)
        }
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, tuple):
        return [_describe(item, f"{prefix}{index}", arrays) for index, item in enumerate(value)]
    return value


def _assemble(layout: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(layout, list):
        return tuple(_assemble(item, arrays) for item in layout)
    if not isinstance(layout, dict):
        return layout
    if "array" in layout:
        return arrays[layout["array"]]
    fields = {name: _assemble(value, arrays) for name, value in layout["fields"].items()}
    return _own_class(layout["class"])(**fields)
