"""Online SGD for Elman networks: forward pass, backward pass and update of one sequence."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from basinlab.training.lanes.products import product

_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
f32 = np.float32


class Shape(NamedTuple):
    steps: int
    context: int  # inputs that hold still through a sequence, and so are weighted only once
    inputs: int
    hidden: int
    outputs: int
    lanes: int


@numba.njit(forceinline=True, **_OPTIONS)
def logistic(x: np.float32) -> np.float32:
    """1 / (1 + exp(-x)) to float32 accuracy, in operations that LLVM can vectorise."""
    y = f32(87) if x < f32(-87) else -x
    y = f32(-87) if x > f32(87) else y
    # exp(y) = 2**n exp(r). Adding 1.5 * 2**23 leaves the integer n in the low bits.
    shifted = y * f32(1.442695041) + f32(12582912)
    n = shifted - f32(12582912)
    r = y - n * f32(0.693359375) + n * f32(2.12194440e-4)
    series = f32(1 / 720) + r * f32(1 / 5040)
    for coefficient in (f32(1 / 120), f32(1 / 24), f32(1 / 6), f32(1 / 2), f32(1), f32(1)):
        series = series * r + coefficient
    power = np.int32((f32(shifted).view(np.int32) + 127) << 23).view(f32)
    return f32(0) if x < f32(-87) else f32(1) / (f32(1) + series * power)


@cache
def compiled(shape: Shape) -> Callable[..., None]:
    """The kernel for one shape. Numba keeps the machine code on disk."""
    T, C, D, H, Y, L = shape
    biased, earlier = C + 1, T - 1  # the hidden bias is the weight of a constant context unit

    def train(weights: Any, scratch: Any, data: Any, rate: np.float32, losses: Any) -> None:
        w_context, w_in, w_rec, w_out, b_out = weights
        context, inputs, ones, steady, hidden, error, delta, squares = scratch
        contexts, sequences, targets, order = data
        for epoch in range(order.shape[0]):
            for shown in range(order.shape[1]):
                for lane in range(L):
                    row = order[epoch, shown, lane]
                    own_context, own_inputs = contexts[lane][row], sequences[lane][row]
                    own_targets = targets[lane][row]
                    for i in range(C):
                        context[i * L + lane] = own_context[i]
                    for i in range(T * D):
                        inputs[i * L + lane] = own_inputs[i]
                    for i in range(T * Y):
                        error[i * L + lane] = -own_targets[i]

                product(steady, "= a @ b", context, w_context, 1, biased, H, L)
                product(hidden, "= a @ b", ones, steady, T, 1, H, L)
                product(hidden, "+= a @ b", inputs, w_in, T, D, H, L)
                for t in range(T):
                    now = hidden[t]
                    if t > 0:
                        product(now, "+= a @ b", hidden[t - 1], w_rec, 1, H, H, L)
                    for i in range(H * L):
                        now[i] = logistic(now[i])
                product(error, "+= a @ b", hidden, w_out, T, H, Y, L)
                product(error, "+= a @ b", ones, b_out, T, 1, Y, L)

                for t in range(T):
                    errors = error[t * Y * L :]
                    for i in range(Y * L):
                        squares[i] += errors[i] * errors[i]
                        errors[i] *= -rate  # so that every gradient below is already a step
                product(delta, "= a @ b.T", error, w_out, T, Y, H, L)
                for t in range(T - 1, -1, -1):
                    now, active = delta[t], hidden[t]
                    if t < T - 1:
                        product(now, "+= a @ b.T", delta[t + 1], w_rec, 1, H, H, L)
                    for i in range(H * L):
                        now[i] *= active[i] * (f32(1) - active[i])

                product(w_rec, "+= a.T @ b", hidden, delta[1:], H, earlier, H, L)
                product(w_out, "+= a.T @ b", hidden, error, H, T, Y, L)
                product(b_out, "+= a.T @ b", ones, error, 1, T, Y, L)
                product(w_in, "+= a.T @ b", inputs, delta, D, T, H, L)
                product(steady, "= a.T @ b", ones, delta, 1, T, H, L)
                product(w_context, "+= a.T @ b", context, steady, biased, 1, H, L)
            for i in range(Y * L):
                losses[epoch, i % L] += squares[i] / (2 * order.shape[1])
                squares[i] = 0

    # Numba names cache files after the function. One name per shape keeps two workers that
    # compile different shapes at once from claiming the same file.
    train.__qualname__ = "train_" + "_".join(map(str, shape))
    return numba.njit(train, cache=True, nogil=True, **_OPTIONS)
