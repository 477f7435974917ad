"""The general path: any network and rule, as one JAX program over an ensemble."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from basinlab.common.examples import Block
from basinlab.training.rule import Rule


class JaxEnsemble:
    """Networks of one shape, each trained on its own data.

    XLA's rounding can depend on array shapes. Each network therefore keeps its slot in an ensemble
    of fixed width, so that it ends the same whichever others are trained beside it.
    """

    def __init__(self, networks: Sequence[Any], rule: Rule, slots: Sequence[int], width: int):
        self._rule = rule
        self._slots = list(slots)
        self._occupant = [slots.index(slot) if slot in slots else 0 for slot in range(width)]
        arrays = [eqx.filter(network, eqx.is_array) for network in networks]
        self._structure = eqx.filter(networks[0], eqx.is_array, inverse=True)
        self._weights, self._fixed = eqx.partition(self._stack(arrays), rule.trainable(networks[0]))
        self._state: Any = None
        self._block: Any = None

    def _stack(self, trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack([leaves[i] for i in self._occupant]), *trees)

    def load(self, blocks: Sequence[Block]) -> None:
        self._block = jax.device_put(self._stack(blocks))

    def advance(self, first: int, last: int) -> np.ndarray:
        """Trains on those epochs of the loaded blocks. Returns (networks, epochs) mean losses."""
        if self._state is None:
            self._state = _first_state(self._rule, self._weights)
        constants = self._rule, self._structure, self._fixed, self._block, np.array([first, last])
        self._weights, self._state, losses = _train(constants, self._weights, self._state)
        return np.asarray(losses)[self._slots, first:last]

    def network(self, member: int) -> Any:
        slot = self._slots[member]
        arrays = eqx.combine(self._weights, self._fixed)
        own = jax.tree.map(lambda stacked: np.array(np.asarray(stacked)[slot]), arrays)
        return eqx.combine(own, self._structure)


def _optimiser(rule: Rule) -> optax.GradientTransformation:
    optimiser = rule.optimiser.build()
    return optax.chain(optax.clip_by_global_norm(rule.clip), optimiser) if rule.clip else optimiser


@eqx.filter_jit
def _first_state(rule: Rule, weights: Any) -> Any:
    return jax.vmap(_optimiser(rule).init)(weights)


@eqx.filter_jit
def _train(constants: Any, weights: Any, state: Any) -> Any:
    rule, structure, fixed, blocks, span = constants
    optimiser = _optimiser(rule)
    width, epochs, per_epoch = blocks.order.shape
    batch, updates = rule.batch_size(per_epoch), rule.updates_per_epoch(per_epoch)
    # The last batch of an epoch may be short: it is filled with examples that count for nothing.
    filler = batch * updates - per_epoch
    counts = np.pad(np.ones(per_epoch, np.float32), (0, filler)).reshape(updates, batch)

    def train_one(weights: Any, state: Any, fixed: Any, block: Block) -> Any:
        order = jnp.pad(block.order, ((0, 0), (0, filler)), "edge").reshape(epochs, updates, batch)

        def update(carry: Any, step: Any) -> Any:
            (weights, state), (rows, counted) = carry, step

            def mean_loss(weights: Any) -> tuple[jax.Array, jax.Array]:
                network = eqx.combine(weights, fixed, structure)
                total = (rule.losses(network, block.examples.take(rows)) * counted).sum()
                return total / counted.sum(), total

            gradients, total = jax.grad(mean_loss, has_aux=True)(weights)
            changes, state = optimiser.update(gradients, state, weights)
            return (optax.apply_updates(weights, changes), state), total

        def epoch(number: jax.Array, carry: Any) -> Any:
            learner, totals = jax.lax.scan(update, carry[:2], (order[number], counts))
            return *learner, carry[2].at[number].set(totals.sum() / per_epoch)

        return jax.lax.fori_loop(span[0], span[1], epoch, (weights, state, jnp.zeros(epochs)))

    if width > 1:
        return jax.vmap(train_one)(weights, state, fixed, blocks)
    # Plain matrix products are faster than batches of one.
    alone = train_one(*jax.tree.map(lambda leaf: leaf[0], (weights, state, fixed, blocks)))
    return jax.tree.map(lambda leaf: leaf[None], alone)
