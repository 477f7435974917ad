"""The networks that a study can name, and their first weights."""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Any, Literal

import equinox as eqx
import jax
import numpy as np
from pydantic import Field, NonNegativeFloat

from basinlab.common.settings import ANY_CASE, Settings
from basinlab.common.usercode import Code, UserCode
from basinlab.errors import InputError
from basinlab.networks.autoassociator import Autoassociator, Layer
from basinlab.networks.base import Activation
from basinlab.networks.recurrent import GRU, LSTM, Elman, Leaky, Recurrent

Units = Annotated[int, Field(ge=1, le=100_000)]


class Blueprint(Settings):
    """Without `weight_scale`, weights are N(0, 1 / fan-in) and biases are 0."""

    weight_scale: NonNegativeFloat | None = None

    @abstractmethod
    def build(self, inputs: int, outputs: int, rng: np.random.Generator | None) -> Any:
        """Given no generator, builds a network that only has the shapes."""

    def _draw(self, rng: np.random.Generator | None, *shape: int) -> np.ndarray:
        if rng is None:
            return np.broadcast_to(np.float32(0), shape)
        usual = shape[0] ** -0.5 if len(shape) == 2 else 0.0
        scale = usual if self.weight_scale is None else self.weight_scale
        return rng.standard_normal(shape, np.float32) * np.float32(scale)


_RECURRENT: dict[str, type[Recurrent]] = {"elman": Elman, "leaky": Leaky, "gru": GRU, "lstm": LSTM}


class RecurrentBlueprint(Blueprint):
    kind: str
    hidden: Units = 32

    def build(self, inputs: int, outputs: int, rng: np.random.Generator | None) -> Recurrent:
        module, hidden = _RECURRENT[self.kind], self.hidden
        wide = module.gates * hidden
        shapes = (inputs, wide), (hidden, wide), (wide,), (hidden, outputs), (outputs,)
        options = self.model_dump(include={"activation", "leak"})
        return module(*(self._draw(rng, *shape) for shape in shapes), **options)


class ElmanBlueprint(RecurrentBlueprint):
    kind: Literal["elman"] = "elman"
    activation: Activation = "logistic"


class LeakyBlueprint(RecurrentBlueprint):
    kind: Literal["leaky"] = "leaky"
    activation: Activation = "tanh"
    leak: float = Field(0.2, gt=0, le=1)


class GatedBlueprint(RecurrentBlueprint):
    kind: Literal["gru", "lstm"] = "gru"


class AutoassociatorBlueprint(Blueprint):
    kind: Literal["autoassociator"] = "autoassociator"
    hidden: tuple[Units, ...] = Field((100,), max_length=50)  # to the bottleneck; then mirrored
    activation: Activation = "tanh"
    output: Activation = "linear"
    bias: bool = True
    first_bias: float | None = None  # what every bias starts at

    def build(self, inputs: int, outputs: int, rng: np.random.Generator | None) -> Autoassociator:
        sizes = [inputs, *self.hidden, *self.hidden[-2::-1], outputs]
        activations = [*[self.activation] * (len(sizes) - 2), self.output]
        layers = tuple(
            Layer(self._draw(rng, *shape), self._bias(rng, shape[1]), unit)
            for shape, unit in zip(pairwise(sizes), activations, strict=True)
        )
        return Autoassociator(layers[: len(self.hidden)], layers[len(self.hidden) :])

    def _bias(self, rng: np.random.Generator | None, units: int) -> np.ndarray | None:
        if not self.bias:
            return None
        drawn = self._draw(rng, units)
        return drawn if self.first_bias is None else np.full_like(drawn, self.first_bias)


class CustomBlueprint(Settings):
    """`module(inputs, outputs, key=key, **options)` makes the user's Equinox module."""

    kind: Literal["custom"] = "custom"
    module: Code
    options: dict[str, Any] = Field(default_factory=dict)

    def build_with(
        self, code: UserCode, inputs: int, outputs: int, rng: np.random.Generator | None
    ) -> Any:
        def make(seed: Any) -> Any:
            return code(inputs, outputs, key=jax.random.key(seed), **self.options)

        if rng is not None:
            return make(int(rng.integers(2**31)))
        outline = eqx.filter_eval_shape(make, np.int32(0))
        if not isinstance(outline, eqx.Module):
            raise InputError(f"{code.name} must make an equinox.Module, not {type(outline)}.")
        return jax.tree.map(_blank, outline)


def _blank(leaf: Any) -> Any:
    if isinstance(leaf, jax.ShapeDtypeStruct):
        return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape)
    return leaf


AnyBlueprint = Annotated[
    ElmanBlueprint | LeakyBlueprint | GatedBlueprint | AutoassociatorBlueprint | CustomBlueprint,
    Field(discriminator="kind"),
    ANY_CASE,
]
