"""One neuron that feeds itself, x -> f(w x + b), against the closed form of its slope."""

from typing import Any, ClassVar, Literal

import jax
import numpy as np
import scipy

from basinlab.data.tasks import Task
from basinlab.data.tasks.points import PointTask
from basinlab.errors import InputError
from basinlab.networks import Autoassociator
from basinlab.studies.measures.base import Measure, Measurement, Trial

_LOWEST_OUTPUT = {"tanh": -1, "logistic": 0}
_slope = jax.jit(jax.grad(lambda x, network: network(x)[0]))


def closed_form_slope(unit: str, sample: Any, bias: float) -> Any:
    """The slope at a sample that the neuron reproduces exactly: w = (f⁻¹(sample) - b) / sample."""
    if unit == "tanh":
        return (1 - sample**2) * (np.arctanh(sample) - bias) / sample
    return (1 - sample) * (scipy.special.logit(sample) - bias)


class Neuron(Measure):
    kind: Literal["neuron"] = "neuron"
    offers: ClassVar = {
        "slope": "slope at the sample",
        "slope_error": "distance of the slope from its closed form",
        "mirror_error": "distance by which one step moves the sample's negative",
    }
    usual: ClassVar = ("slope", "slope_error")

    def seconds(self, outline: Any, task: Task) -> float:
        if not isinstance(task, PointTask) or task.sizes[:3] != (1, 1, 1) or task.settings.spread:
            raise InputError("neuron needs the task 'points' with one number and no spread.")
        single = isinstance(outline, Autoassociator) and not outline.encoder
        if not single or (unit := outline.decoder[0].activation) not in _LOWEST_OUTPUT:
            raise InputError(
                "neuron needs an autoassociator with hidden = [] and a tanh or logistic output."
            )
        sample = task.centres.item()
        if not _LOWEST_OUTPUT[unit] < sample < 1 or not sample:
            raise InputError(
                f"No weight of a {unit} neuron is fixed by the sample {sample:g}. Choose one "
                f"between {_LOWEST_OUTPUT[unit]} and 1, other than 0."
            )
        return 0.002

    def take(self, trial: Trial) -> Measurement:
        network, inputs = trial.network, trial.examples.inputs[0]
        (layer,), sample = network.decoder, float(inputs[0])
        unit, bias = layer.activation, 0.0 if layer.bias is None else float(layer.bias[0])
        slope = float(_slope(inputs, network)[0])
        expected = float(closed_form_slope(unit, sample, bias))
        scores = {
            "slope": slope,
            "slope_error": abs(slope - expected),
            "mirror_error": abs(float(network(-inputs)[0]) + sample),
        }
        whose = {"activation": unit, "b": round(bias, 6)}
        row = {"a": round(sample, 6), "w": layer.weight.item(), "measured": slope}
        tables = {"neurons": [whose | row | {"closed_form": expected}]}
        if not trial.on_show:
            return Measurement(scores, tables)
        samples = np.sign(sample) * np.linspace(0.01, 0.99, 99).round(2)
        tables["slope_curves"] = [
            whose | {"a": a, "closed_form": float(closed_form_slope(unit, a, bias))}
            for a in samples.tolist()
        ]
        return Measurement(scores, tables, {"neuron": {}})
