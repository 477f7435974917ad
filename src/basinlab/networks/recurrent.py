"""Recurrent networks that read a sequence. Weights are laid out (from, to)."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from basinlab.networks.base import ACTIVATIONS, Activation, Array, Network


class Recurrent(Network):
    """One layer of hidden units with a linear readout. A subclass supplies `advance`."""

    gates: ClassVar[int] = 1

    w_in: Array  # (inputs, gates * hidden)
    w_rec: Array  # (hidden, gates * hidden)
    bias: Array  # (gates * hidden,)
    w_out: Array  # (hidden, outputs)
    b_out: Array  # (outputs,)

    @abstractmethod
    def advance(self, state: Array, drive: Array, echo: Array) -> Array:
        """The next state, from the weighted input (`drive`) and weighted hidden units (`echo`)."""

    @property
    def n_inputs(self) -> int:
        return self.w_in.shape[-2]

    @property
    def n_hidden(self) -> int:
        return self.w_rec.shape[-2]

    def initial_state(self) -> Array:
        return jnp.zeros(self.n_hidden, self.w_rec.dtype)

    def drive(self, input: Array) -> Array:
        return input @ self.w_in + self.bias

    def hidden(self, state: Array) -> Array:
        return state[..., : self.n_hidden]

    def step(self, state: Array, input: Array) -> Array:
        return self.advance(state, self.drive(input), self.hidden(state) @ self.w_rec)

    def readout(self, state: Array) -> Array:
        return self.hidden(state) @ self.w_out + self.b_out

    def under(self, input: Array) -> Partial:
        """The map from state to state while `input` is held constant."""
        return under(self, input)


class Elman(Recurrent):
    activation: Activation = eqx.field(static=True, default="logistic")

    def advance(self, state: Array, drive: Array, echo: Array) -> Array:
        return ACTIVATIONS[self.activation](drive + echo)


class Leaky(Recurrent):
    """Euler steps of tau dh/dt = -h + f(input), with `leak` = dt / tau."""

    activation: Activation = eqx.field(static=True, default="tanh")
    leak: float = eqx.field(static=True, default=0.2)

    def advance(self, state: Array, drive: Array, echo: Array) -> Array:
        return state + self.leak * (ACTIVATIONS[self.activation](drive + echo) - state)


class GRU(Recurrent):
    """Gates in PyTorch's order (reset, update, candidate), with one bias for each."""

    gates: ClassVar[int] = 3

    def advance(self, state: Array, drive: Array, echo: Array) -> Array:
        split = 2 * self.n_hidden
        reset, update = jnp.split(jax.nn.sigmoid(drive[..., :split] + echo[..., :split]), 2, -1)
        candidate = jnp.tanh(drive[..., split:] + reset * echo[..., split:])
        return candidate + update * (state - candidate)


class LSTM(Recurrent):
    """The state is h, then c. Gates in PyTorch's order (input, forget, candidate, output)."""

    gates: ClassVar[int] = 4

    def initial_state(self) -> Array:
        return jnp.zeros(2 * self.n_hidden, self.w_rec.dtype)

    def advance(self, state: Array, drive: Array, echo: Array) -> Array:
        enter, keep, candidate, show = jnp.split(drive + echo, 4, -1)
        cell = jax.nn.sigmoid(keep) * state[..., self.n_hidden :]
        cell += jax.nn.sigmoid(enter) * jnp.tanh(candidate)
        return jnp.concatenate([jax.nn.sigmoid(show) * jnp.tanh(cell), cell], -1)


def _step_under(network: Any, input: Array, state: Array) -> Array:
    return network.step(state, input)


def under(network: Any, input: Array) -> Partial:
    """The map from state to state of any module with `step`, while `input` is held constant."""
    return Partial(_step_under, network, input)


@eqx.filter_jit
def unroll(network: Any, inputs: Array) -> tuple[Array, Array]:
    """States and outputs of any module with `initial_state`, `step` and `readout`.

    `inputs` is (sequences, steps, inputs); both results start with the same two axes.
    """
    first = network.initial_state()
    first = jnp.broadcast_to(first, (len(inputs), *first.shape))

    # For the backward pass, storing a step's products and recomputing the rest is fastest.
    @partial(jax.checkpoint, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable)
    def advance(states: Array, input: Array) -> tuple[Array, Array]:
        states = jax.vmap(network.step)(states, input)
        return states, states

    states = jax.lax.scan(advance, first, jnp.swapaxes(inputs, 0, 1))[1]
    outputs = jax.vmap(jax.vmap(network.readout))(states)
    return jnp.swapaxes(states, 0, 1), jnp.swapaxes(outputs, 0, 1)
