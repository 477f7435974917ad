"""Reads the model, starts and inputs of `basinlab attractors` and `basinlab fixed-points`."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors

from basinlab import dynamics
from basinlab.dynamics.checks import as_input, as_starts
from basinlab.errors import InputError

TORCH_FILES = (".pt", ".pth", ".ckpt", ".bin")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    name: str
    step: Any
    starts: np.ndarray
    inputs: list  # [None] for a network that takes none
    settings: dict[str, Any]  # everything that the result depends on, for the output to state

    def lines(self) -> list[str]:
        model = self.settings["model"]
        lines = [f"Model: {self.name} ({model['kind']}, state of {model['states']:,})"]
        if "nonlinearity" in model:
            lines += [
                f"Nonlinearity: {model['nonlinearity']} (set by --nonlinearity; not in the file)"
            ]
        for index, values in enumerate(self.settings["inputs"]):
            name = f"Input {index}" if len(self.inputs) > 1 else "Input"
            lines += [f"{name}: {', '.join(f'{value:g}' for value in values)}"]
        return [*lines, f"Starts: {self.settings['starts']}"]

    def exhibits(self, result: Any) -> tuple:
        """For a report: some orbits, the shape of a state as an image, and a map of basins."""
        orbits = dynamics.orbit(self.step, self.starts[:48], 100, input=self.inputs[0])
        basins = None
        if isinstance(result, dynamics.Census) and 2 <= self.starts.shape[1] <= 256:
            corners = [one.points[0] for one in result.attractors[:3]]
            try:
                plane = dynamics.Plane.through(*corners) if len(corners) == 3 else None
            except InputError:  # they lie on one line
                plane = None
            # Slowly settling networks would take minutes to map.
            if plane and np.nanmedian(result.settling_times) < 300:
                basins = dynamics.basins(
                    self.step, plane=plane, resolution=96, input=self.inputs[0], max_steps=2000
                )
        return orbits, getattr(self.step, "image_shape", None), basins


def read_subject(
    path: Path,
    starts_path: Path | None,
    input_texts: list[str] | None,
    count: int,
    seed: int,
    nonlinearity: str | None,
    prefix: str | None,
) -> Subject:
    step, model = _read_model(path, nonlinearity, prefix)
    inputs: list = [None]
    if model["inputs"] is not None:
        given: list = [_parse_input(text) for text in input_texts or []] or [
            [0.0] * model["inputs"]
        ]
        inputs = [as_input(values, model["inputs"]) for values in given]
    elif input_texts:
        raise InputError(f"{path} is an autoassociator, which takes no --input.")
    if starts_path:
        starts, source = _read_starts(starts_path, model["states"]), starts_path.name
    else:
        starts, source = _draw_starts(step, model, count, seed)
    settings = {
        "model": {"file": path.name, **model},
        "inputs": [values.tolist() for values in inputs if values is not None],
        "starts": source,
    }
    return Subject(path.name, step, starts, inputs, settings)


def _read_model(path: Path, nonlinearity: str | None, prefix: str | None) -> tuple[Any, dict]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    step: Any
    weights = _read_torch(path) if path.suffix.lower() in TORCH_FILES else _read_safetensors(path)
    if weights is None:
        from basinlab import networks

        if nonlinearity or prefix:
            raise InputError(f"{path} describes itself. Drop --nonlinearity and --prefix.")
        step = networks.load(path)
        recurrent = isinstance(step, networks.Recurrent)
        if not recurrent and not isinstance(step, networks.Autoassociator):
            raise InputError(f"{path} holds a {type(step).__name__}, which has no dynamics.")
        return step, {
            "kind": type(step).__name__,
            "states": len(step.initial_state()) if recurrent else step.n_inputs,
            "inputs": step.n_inputs if recurrent else None,
        }
    chosen = (nonlinearity or "tanh").lower()
    step = dynamics.from_state_dict(weights, nonlinearity=chosen, prefix=prefix)
    stack = step.function
    layers = f"{len(stack.layers)}-layer " * (len(stack.layers) > 1)
    model = {
        "kind": f"{layers}PyTorch {stack.kind}",
        "states": step.n_states,
        "inputs": step.n_inputs,
    }
    if stack.kind == "RNN":
        model["nonlinearity"] = chosen
    elif nonlinearity:
        raise InputError(f"--nonlinearity is for an nn.RNN, but {path} holds an nn.{stack.kind}.")
    return step, model


def _read_safetensors(path: Path) -> dict | None:
    """None for a network saved by basinlab."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if "basinlab" in (file.metadata() or {}):
                return None
        # Unlike "numpy", "flax" reads bfloat16.
        with safetensors.safe_open(path, "flax") as file, jax.enable_x64(True):
            names = file.keys()
            return {name: np.asarray(file.get_tensor(name), np.float64) for name in names}
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is not a safetensors file ({error}). Give a network saved by basinlab, or a "
            "PyTorch state dict as .safetensors or .pt."
        ) from error


def _read_torch(path: Path) -> dict:
    from basinlab.dynamics.torch_models import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise InputError(
            f"{path} is not a plain state dict, and nothing else is loaded because it could run "
            "code. Save it with torch.save(model.state_dict(), path)."
        ) from error

    def flat(value: Any, name: str) -> dict:
        # A checkpoint keeps the state dict under a key, beside the optimiser's state.
        if not isinstance(value, Mapping):
            return {name: value} if torch.is_tensor(value) else {}
        parts = [flat(item, f"{name}.{key}".lstrip(".")) for key, item in value.items()]
        return {key: tensor for part in parts for key, tensor in part.items()}

    return flat(content, "")


def _parse_input(text: str) -> list[float]:
    try:
        return [float(word) for word in re.split(r"\s*,\s*|\s+", text.strip(" []()"))]
    except ValueError:
        raise InputError(
            f"--input must be numbers with commas between, such as 0,0.5,0, but got '{text}'."
        ) from None


def _read_starts(path: Path, width: int) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    array = _read_array(path) if path.suffix.lower() in (".npy", ".npz") else _read_rows(path)
    if array.ndim > 2 and np.prod(array.shape[1:]) == width:  # images
        array = array.reshape(len(array), width)
    if array.size and array.shape[-1:] != (width,):
        raise InputError(
            f"The model's state has {width} numbers, so the starts must have shape (n, {width}), "
            f"but {path} has shape {array.shape}."
        )
    return as_starts(array.reshape(-1, width), f"starts in {path}")


def _read_array(path: Path) -> np.ndarray:
    try:
        loaded = np.load(path, allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a NumPy array of numbers. Save it with numpy.save."
        ) from error
    if len(arrays) != 1 and "starts" not in arrays:
        raise InputError(f"{path} holds {', '.join(arrays) or 'nothing'}; name one array 'starts'.")
    return arrays["starts"] if "starts" in arrays else next(iter(arrays.values()))


def _read_rows(path: Path) -> np.ndarray:
    """Rows of numbers. Lines of text above them are a title or a header."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Give starts as .npy, .npz or .csv.") from None
    rows: list[list[float]] = []
    header: list[str] = []
    for number, line in enumerate(lines, 1):
        # Between semicolons or tabs, a comma is a decimal mark.
        line = line.replace(",", ".") if re.search("[;\t]", line) else line
        words = re.split(
            r" *[,;\t] *| +", line.replace('"', "").replace("−", "-").strip().rstrip(",;")
        )
        numbers = [float(word) for word in words if _NUMBER.fullmatch(word)]
        if words == [""]:
            continue
        if not rows and len(numbers) < len(words) / 2:
            header = words
            continue
        if not rows and words == [str(column) for column in range(len(words))]:
            continue  # the header that pandas writes
        if len(numbers) != len(words) or (rows and len(numbers) != len(rows[0])):
            raise InputError(
                f"Line {number} of {path} should hold {len(rows[0] if rows else words)} numbers "
                f"and nothing else, but reads '{line[:60]}'."
            )
        rows.append(numbers)
    names = [match for name in header if (match := re.fullmatch(r"(\D+)(\d+)", name))]
    if rows and len(names) == len(rows[0]) and len({name[1] for name in names}) == 1:
        # Columns such as h0, h1, h10, h2 may have been sorted as text.
        return np.array(rows)[:, np.argsort([int(name[2]) for name in names], kind="stable")]
    return np.array(rows)


def _draw_starts(step: Any, model: dict, count: int, seed: int) -> tuple[np.ndarray, str]:
    random = np.random.default_rng(seed)
    shape = (count, model["states"])
    if count * model["states"] > 2**28:
        raise InputError(
            f"{count:,} starts of {model['states']:,} units is over 2 GB. Lower --count."
        )
    images = model["inputs"] is None and step.image_shape is not None
    low = 0 if images or getattr(step, "activation", None) == "logistic" else -1
    starts, source = random.uniform(low, 1, shape), f"uniform from {low} to 1"
    if model["inputs"] is None or count < 4:
        return starts, f"{source}, seed {seed}"
    # In many dimensions, uniform starts all lie far from the states that the network really uses.
    pulses = random.choice([low, 0, 1], (40, 32, model["inputs"]), p=[0.1, 0.8, 0.1])
    advance = jax.jit(jax.vmap(getattr(step, "step", None) or step.function))
    states = np.zeros((32, model["states"]), np.float32)
    visited = np.array([(states := advance(states, now.astype(np.float32))) for now in pulses])
    if not np.abs(visited).max() < 1e6:
        return starts, f"{source}, seed {seed}"
    starts[count // 4 :] = dynamics.starts_from(visited, count - count // 4, seed=seed)
    return starts, f"3/4 noisy states under random input pulses, 1/4 {source}, seed {seed}"
