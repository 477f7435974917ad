"""Controls that keep the size of a network's weights and destroy what they had learnt."""

from typing import Any

import equinox as eqx
import jax
import numpy as np


def shuffled(network: Any, rng: np.random.Generator) -> Any:
    """The same values, in random places within each array."""

    def shuffle(weight: np.ndarray) -> np.ndarray:
        return rng.permutation(weight.ravel()).reshape(weight.shape)

    return _each_weight(network, shuffle)


def randomised(network: Any, rng: np.random.Generator) -> Any:
    """Gaussian weights with exactly the norm of each array."""

    def redraw(weight: np.ndarray) -> np.ndarray:
        noise = rng.standard_normal(weight.shape)
        return np.asarray(noise * (np.linalg.norm(weight) / np.linalg.norm(noise)), weight.dtype)

    return _each_weight(network, redraw)


def _each_weight(network: Any, change: Any) -> Any:
    return jax.tree.map(
        lambda leaf: change(np.asarray(leaf)) if eqx.is_inexact_array(leaf) else leaf, network
    )
