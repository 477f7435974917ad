"""Packs Elman networks and their data into the lanes of the kernel."""

from collections.abc import Sequence
from functools import cache

import llvmlite.binding
import numba
import numpy as np

from basinlab.examples import Block, Examples
from basinlab.networks import Elman
from basinlab.training.lanes.kernel import Shape, compiled


@cache
def native_lanes() -> int:
    """Floats in one vector register. A wider vector would spill the accumulators to memory."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


def _aligned(*shape: int) -> np.ndarray:
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


def _rows(array: np.ndarray | None, size: int) -> np.ndarray:
    if array is None:
        return np.empty((size, 0), np.float32)
    return np.require(array, np.float32, "CW").reshape(size, -1)


class LaneEnsemble:
    """The kernel behind the interface of `JaxEnsemble`. Spare lanes repeat a network."""

    def __init__(self, networks: Sequence[Elman], rate: float, like: Examples, lanes: int = 0):
        lanes = lanes or native_lanes()
        steps, inputs = like.inputs.shape[1:]
        context = networks[0].n_inputs - inputs
        hidden, outputs = networks[0].w_out.shape
        self._shape = Shape(steps, context, inputs, hidden, outputs, lanes)
        self._rate = np.float32(rate)
        self._size = len(networks)
        self._groups = [
            [min(first + lane, self._size - 1) for lane in range(lanes)]
            for first in range(0, self._size, lanes)
        ]
        self._weights = [self._pack([networks[i] for i in group]) for group in self._groups]
        self._scratch = (
            _aligned((context + 1) * lanes),
            _aligned(steps * inputs * lanes),
            _aligned(steps * lanes),
            _aligned(hidden * lanes),
            _aligned(steps, hidden * lanes),
            _aligned(steps * outputs * lanes),
            _aligned(steps, hidden * lanes),
            _aligned(outputs * lanes),
        )
        self._scratch[0][-lanes:] = self._scratch[2][:] = 1
        self._blocks: Sequence[Block] = ()

    def _pack(self, networks: Sequence[Elman]) -> tuple[np.ndarray, ...]:
        context = self._shape.context
        per_network = [
            (np.vstack([n.w_in[:context], n.bias]), n.w_in[context:], n.w_rec, n.w_out, n.b_out)
            for n in networks
        ]
        return tuple(
            np.stack(matrices, -1, out=_aligned(*matrices[0].shape, len(networks)))
            for matrices in zip(*per_network, strict=True)
        )

    def load(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks

    def advance(self, first: int, last: int) -> np.ndarray:
        losses = np.zeros((len(self._groups), last - first, self._shape.lanes))
        for group, weights, own_losses in zip(self._groups, self._weights, losses, strict=True):
            examples = [self._blocks[i].examples for i in group]
            data = (
                tuple(_rows(e.context, e.size) for e in examples),
                tuple(_rows(e.inputs, e.size) for e in examples),
                tuple(_rows(e.targets, e.size) for e in examples),
                np.stack([self._blocks[i].order[first:last] for i in group], -1),
            )
            compiled(self._shape)(weights, self._scratch, data, self._rate, own_losses)
        return np.hstack(list(losses)).T[: self._size]

    def network(self, member: int) -> Elman:
        group, lane = divmod(member, self._shape.lanes)
        w_context, w_in, w_rec, w_out, b_out = (w[..., lane].copy() for w in self._weights[group])
        return Elman(np.vstack([w_context[:-1], w_in]), w_rec, w_context[-1], w_out, b_out)
