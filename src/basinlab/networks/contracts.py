"""Checks, without computing anything, that a network suits a task."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from basinlab.errors import InputError
from basinlab.networks.base import Network
from basinlab.networks.recurrent import unroll

_SEQUENCE_METHODS = ("initial_state", "step", "readout")


def check_contract(network: Any, inputs: int, outputs: int, *, sequences: bool) -> None:
    name = type(network).__name__
    if sequences and not all(hasattr(network, method) for method in _SEQUENCE_METHODS):
        raise InputError(
            f"The task has sequences, which {name} cannot read. Choose a recurrent network, or a "
            "module with initial_state(), step(state, input) and readout(state)."
        )
    if not sequences and not callable(network):
        raise InputError("The task has samples to reproduce, so it needs an autoassociator.")
    if isinstance(network, Network):
        return  # built for these sizes
    run = (lambda n, x: unroll(n, x[None, None])[1][0, 0]) if sequences else (lambda n, x: n(x))
    try:
        result = eqx.filter_eval_shape(run, network, jax.ShapeDtypeStruct((inputs,), np.float32))
    except Exception as error:
        raise InputError(f"{name} fails on an input of {inputs} units: {error}") from error
    if result.shape != (outputs,):
        raise InputError(f"{name} gives outputs of shape {result.shape}, not ({outputs},).")
