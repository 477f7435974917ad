"""A feed-forward network that reproduces its input, and so can be fed its own output."""

from collections.abc import Sequence
from dataclasses import replace

import equinox as eqx
import jax
from jax.tree_util import Partial

from basinlab.networks.base import ACTIVATIONS, Activation, Array, Network


class Layer(Network):
    weight: Array  # (from, to)
    bias: Array | None
    activation: Activation = eqx.field(static=True)
    normalise: bool = eqx.field(static=True, default=False)  # layer norm before the activation
    gain: Array | None = None  # per unit, after the norm
    shift: Array | None = None  # per unit, after the gain

    def __call__(self, x: Array) -> Array:
        total = x @ self.weight
        if self.bias is not None:
            total = total + self.bias
        if self.normalise:
            total = jax.nn.standardize(total, variance=total.var(-1, keepdims=True))
        if self.gain is not None:
            total = total * self.gain
        if self.shift is not None:
            total = total + self.shift
        return ACTIVATIONS[self.activation](total)


def through(layers: Sequence[Layer], x: Array) -> Array:
    for layer in layers:
        x = layer(x)
    return x


class Autoassociator(Network):
    """`network(x)` is one step on a flat sample, or on rows of them."""

    encoder: tuple[Layer, ...]  # up to and including the bottleneck
    decoder: tuple[Layer, ...]
    image_shape: tuple[int, ...] | None = eqx.field(static=True, default=None)

    @property
    def n_inputs(self) -> int:
        return self.decoder[-1].weight.shape[-1]

    def encode(self, x: Array) -> Array:
        return through(self.encoder, x)

    def decode(self, z: Array) -> Array:
        return through(self.decoder, z)

    def __call__(self, x: Array) -> Array:
        return self.decode(self.encode(x))

    def latent_step(self) -> Partial:
        """The same dynamics seen at the bottleneck: z -> encode(decode(z))."""
        if not self.encoder or not self._output_can_be_skipped():
            return Partial(through, self.decoder + self.encoder)
        last, first = self.decoder[-1], self.encoder[0]
        bias = first.bias
        if last.bias is not None:
            bias = last.bias @ first.weight + (0 if bias is None else bias)
        joined = replace(first, weight=last.weight @ first.weight, bias=bias)
        return Partial(through, (*self.decoder[:-1], joined, *self.encoder[1:]))

    def _output_can_be_skipped(self) -> bool:
        """A linear output and the first layer make one matrix, used where that is less work."""
        last, first = self.decoder[-1], self.encoder[0]
        joined_size = last.weight.shape[0] * first.weight.shape[1]
        linear = last.activation == "linear" and not last.normalise
        linear = linear and last.gain is None and last.shift is None
        return linear and joined_size < last.weight.size + first.weight.size
