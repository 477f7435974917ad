"""A layer that is told which label its input seems to have."""

import jax

from basinlab.networks.autoassociator import Layer
from basinlab.networks.base import Array


class Steered(Layer):
    """Its input is a total for each unit, followed by a score for each label.

    `weight` is (labels, units). The row of the label that scores best is added to the totals.
    """

    def __call__(self, x: Array) -> Array:
        labels = len(self.weight)
        layer = Layer(self.weight, x[..., :-labels], self.activation, self.normalise)
        return layer(jax.nn.softmax(x[..., -labels:]))
