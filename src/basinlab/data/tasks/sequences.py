"""Checks a user's sequences, and pads them into `Examples`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from basinlab.common.examples import Examples
from basinlab.errors import InputError, suggest

KEYS = ("inputs", "targets", "mask", "lengths")


def class_names(classes: int | None) -> tuple[str, ...]:
    return tuple(map(str, range(classes or 0)))


def as_sequences(
    arrays: Mapping[str, Any],
    origin: str,
    classes: int | None = None,
    steps: int | None = None,
    fixed_length: bool = False,
) -> Examples:
    """Arrays or lists of sequences as float32 (examples, steps, units), masked beyond their ends.

    Targets without a steps axis apply to each sequence's last step. With `classes`, targets are
    class numbers. `fixed_length` refuses unequal lengths unless `steps` says how far to pad.
    """
    try:
        return _assemble(arrays, classes, steps, fixed_length)
    except ValueError as error:
        raise InputError(f"In {origin}: {error}") from error


def _assemble(
    arrays: Mapping[str, Any], classes: int | None, steps: int | None, fixed_length: bool
) -> Examples:
    for key in arrays:
        if key not in KEYS:
            raise ValueError(f"'{key}' is not a known array. {suggest(key, KEYS)}")
    for key in KEYS[:2]:
        if key not in arrays:
            raise ValueError(f"there is no array called '{key}'.")
    inputs, lengths = _padded(arrays["inputs"])
    if inputs.ndim not in (2, 3) or not inputs.size:
        raise ValueError(f"inputs must have shape (sequences, steps, units), not {inputs.shape}.")
    inputs = np.atleast_3d(inputs)
    count, longest = inputs.shape[:2]
    if fixed_length and steps is None and lengths.min() < longest:
        raise ValueError("the sequences differ in length. Set `steps` to the longest possible.")
    if steps is not None and longest > steps:
        raise ValueError(f"a sequence has {longest} steps, but `steps` is {steps}.")
    if "lengths" in arrays:
        lengths = np.asarray(arrays["lengths"])
        if lengths.shape != (count,) or not np.isin(lengths, np.arange(1, longest + 1)).all():
            raise ValueError(f"lengths must be {count} whole numbers from 1 to {longest}.")
    within = (np.arange(longest) < lengths[:, None])[..., None]

    targets, counted = _targets(arrays["targets"], within, classes)
    if "mask" in arrays:
        mask = np.atleast_3d(_padded(arrays["mask"])[0])
        if mask.shape not in (within.shape, targets.shape) or not (mask >= 0).all():
            raise ValueError(
                f"mask must hold weights of 0 or more, shaped {within.shape[:2]} or "
                f"{targets.shape}; its shape is {np.shape(mask)}."
            )
        counted = counted * mask
        if not counted.any():
            raise ValueError("the mask leaves no target to learn.")
    inputs, targets = np.where(within, inputs, 0), np.where(counted > 0, targets, 0)
    for name, values in (("inputs", inputs), ("targets", targets)):
        if not np.isfinite(values).all():
            sequence, step, _ = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"{name} hold NaN or infinity in sequence {sequence}, step {step} (from 0). "
                "Mark padding with `lengths`, and missing targets with `mask`."
            )
    if classes:
        if not np.isin(targets, np.arange(classes)).all():
            raise ValueError(f"with {classes} classes, targets must be 0 to {classes - 1}.")
        targets = targets == np.arange(classes)
    weights = np.broadcast_to(counted, targets.shape)
    padding = (0, 0), (0, (steps or longest) - longest), (0, 0)
    examples = Examples(
        *(np.pad(a, padding).astype(np.float32) for a in (inputs, targets, weights))
    )
    # A function's blocks must all have a mask if any might.
    unmasked = "mask" not in arrays and "lengths" not in arrays and steps is None
    return examples._replace(mask=None) if unmasked and (weights == 1).all() else examples


def _targets(given: Any, within: np.ndarray, classes: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Targets shaped (examples, steps, units), and the steps at which they count."""
    targets = _padded(given)[0]
    count, longest, _ = within.shape
    if targets.shape[:2] == (count, longest) and targets.ndim <= 3:
        targets, counted = np.atleast_3d(targets), within
    elif targets.shape[:1] == (count,) and targets.ndim <= 2:
        targets = targets.reshape(count, 1, -1).repeat(longest, 1)
        counted = within & (within.cumsum(1) == within.sum(1, keepdims=True))
    else:
        raise ValueError(
            f"targets have shape {targets.shape}, which does not fit {count} sequences of "
            f"{longest} steps."
        )
    if classes and targets.shape[-1] != 1:
        raise ValueError("with `classes`, targets are class numbers, not one-hot rows.")
    return targets, counted


def _padded(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """One array from a list of sequences, and the length of each."""
    if isinstance(values, list | tuple) and values and np.ndim(values[0]) > 0:
        lengths = np.array([len(sequence) for sequence in values])
        array = np.zeros((len(values), lengths.max(), *np.shape(values[0])[1:]), np.float32)
        for row, sequence in zip(array, values, strict=True):
            row[: len(sequence)] = sequence
        return array, lengths
    array = np.atleast_1d(np.asarray(values, np.float32))
    return array, np.full(len(array), array.shape[1] if array.ndim > 1 else 1)
