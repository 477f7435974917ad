"""How well a network does on some examples."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from basinlab.common.examples import Examples
from basinlab.data.tasks import Task
from basinlab.networks import unroll
from basinlab.training.rule import outputs

states_and_outputs = eqx.filter_jit(unroll)
_outputs = eqx.filter_jit(outputs)


class Performance(NamedTuple):
    correct: int  # examples that are right at every step
    accuracy: float  # their share
    step_accuracy: float  # share of steps that are right
    error: float  # mean squared error of an output


def outputs_of(network: Any, examples: Examples) -> np.ndarray:
    return np.asarray(_outputs(network, examples))


def performance(network: Any, task: Task, examples: Examples) -> Performance:
    produced = outputs_of(network, examples)
    weights = np.ones_like(produced) if examples.mask is None else examples.mask
    right = task.right(produced, examples).reshape(examples.size, -1)
    counted = weights.any(-1).reshape(right.shape)
    correct = int((right | ~counted).all(-1).sum())
    error = np.average(np.square(produced - examples.targets, dtype=float), weights=weights)
    return Performance(correct, correct / examples.size, float(right[counted].mean()), float(error))
