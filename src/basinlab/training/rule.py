"""How weights change: the loss, the optimiser, the batches, and which weights hold still."""

from fnmatch import fnmatchcase
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from basinlab.common.examples import Examples
from basinlab.common.settings import Settings
from basinlab.errors import InputError, suggest
from basinlab.networks import Autoassociator, Layer, unroll
from basinlab.networks.base import named_weights, weight_name
from basinlab.training.optimisers import SGD, Adam, Optimiser


class Labelled(eqx.Module):
    """An autoassociator with a second output, which predicts the label from the bottleneck."""

    network: Autoassociator
    head: Layer


def outputs(network: Any, examples: Examples) -> jax.Array:
    inputs = examples.all_inputs()
    return unroll(network, inputs)[1] if inputs.ndim == 3 else jax.vmap(network)(inputs)


class Rule(Settings):
    loss: Literal["squared_error", "cross_entropy"] = "squared_error"
    optimiser: Optimiser = Adam()
    batch: PositiveInt | Literal["all"] = 32
    clip: PositiveFloat | None = None
    frozen: tuple[str, ...] = ()
    label_weight: NonNegativeFloat = 0.0

    @property
    def plain_online_rate(self) -> float | None:
        """The rate, if each example's gradient is simply subtracted from the weights."""
        sgd = self.optimiser
        if isinstance(sgd, SGD) and not sgd.momentum and not sgd.decay and self.batch == 1:
            return sgd.rate
        return None

    def batch_size(self, per_epoch: int) -> int:
        return per_epoch if self.batch == "all" else min(self.batch, per_epoch)

    def updates_per_epoch(self, per_epoch: int) -> int:
        return -(-per_epoch // self.batch_size(per_epoch))

    def losses(self, network: Any, examples: Examples) -> jax.Array:
        """Each example's loss, summed over its steps and units."""
        if not isinstance(network, Labelled):
            return self._summed(outputs(network, examples), examples)
        code = network.network.encode(examples.inputs)
        label_loss = -(examples.labels * jax.nn.log_softmax(network.head(code))).sum(-1)
        return self._summed(network.network.decode(code), examples) + self.label_weight * label_loss

    def _summed(self, outputs: jax.Array, examples: Examples) -> jax.Array:
        if self.loss == "squared_error":
            terms = 0.5 * jnp.square(outputs - examples.targets)
        else:
            terms = -examples.targets * jax.nn.log_softmax(outputs)
        if examples.mask is not None:
            terms = terms * examples.mask
        return terms.sum(tuple(range(1, terms.ndim)))

    def trainable(self, network: Any) -> Any:
        """A tree like the network's that says of each leaf whether it learns."""
        names = list(named_weights(network))
        frozen: set[str] = set()
        for pattern in self.frozen:
            matches = [name for name in names if fnmatchcase(name, pattern)]
            if not matches:
                raise InputError(f"No weight is called '{pattern}'. {suggest(pattern, names)}")
            frozen.update(matches)
        learning = set(names) - frozen
        return jax.tree.map_with_path(lambda path, _: weight_name(path) in learning, network)
