"""The inner loops, written once over batches of states. JAX compiles them; other maps run them."""

from collections.abc import Callable
from typing import Any, NamedTuple

SEGMENT = 32  # steps that one call of `trace` records


class Ops(NamedTuple):
    """What a kernel may use. States are (n, d) and tangents (n, m, d)."""

    xp: Any  # numpy or jax.numpy
    apply: Callable  # states -> next states
    derive: Callable  # states, tangents -> next states, next tangents
    pull: Callable | None  # states, covectors of the next states -> covectors of the states
    loop: Callable  # as jax.lax.fori_loop
    scan: Callable  # as jax.lax.scan, given only a length


def iterate(ops: Ops, states: Any, steps: Any) -> tuple:
    return (ops.loop(0, steps, lambda _, x: ops.apply(x), states),)


def advance(ops: Ops, states: Any, steps: Any) -> tuple:
    """Iterates, and finds each orbit's closest return to where it began, and its lag."""
    xp = ops.xp

    def body(index: Any, carry: tuple) -> tuple:
        x, gap, lag = carry
        x = ops.apply(x)
        distance = xp.abs(x - states).max(axis=1)
        # A later return must be clearly closer, or rounding would pick multiples of the period.
        closer = distance < 0.5 * gap
        return x, xp.where(closer, distance, gap), xp.where(closer, index + 1, lag)

    far = xp.full(len(states), xp.inf, states.dtype)
    before, gap, lag = ops.loop(0, steps - 1, body, (states, far, xp.ones(len(states), int)))
    after = ops.apply(before)
    motion = xp.abs(after - before).max(axis=1)
    still = motion <= 2 * gap
    travel = xp.abs(after - states).max(axis=1)
    return after, xp.where(still, motion, gap), xp.where(still, 1, lag), motion, travel


def derive(ops: Ops, states: Any, tangents: Any) -> tuple:
    return ops.derive(states, tangents)


def pull(ops: Ops, states: Any, covectors: Any) -> tuple:
    assert ops.pull
    return (ops.pull(states, covectors),)


def push(ops: Ops, states: Any, tangents: Any, steps: Any) -> tuple:
    return ops.loop(0, steps, lambda _, carry: ops.derive(*carry), (states, tangents))


def trace(ops: Ops, states: Any, tangents: Any) -> tuple:
    """Records a segment of each orbit, and the log growth of tangents kept orthonormal."""
    xp = ops.xp

    def body(carry: tuple) -> tuple:
        x, grown = ops.derive(*carry)
        basis: list = []
        growth = []
        for index in range(grown.shape[1]):
            vector = grown[:, index]
            for earlier in basis:
                vector = vector - (vector * earlier).sum(axis=1, keepdims=True) * earlier
            length = xp.sqrt((vector * vector).sum(axis=1, keepdims=True))
            # A tangent that a flat spot has annihilated starts again.
            basis.append(xp.where(length > 0, vector / (length + 1e-300), tangents[:, index]))
            growth.append(xp.log(length[:, 0] + 1e-300))
        return (x, xp.stack(basis, axis=1)), (x, xp.stack(growth, axis=1))

    (_, last), (path, growth) = ops.scan(body, (states, tangents), SEGMENT)
    return path.swapaxes(0, 1), growth.swapaxes(0, 1), last


def record(ops: Ops, states: Any) -> tuple:
    def body(x: Any) -> tuple:
        x = ops.apply(x)
        return x, (x,)

    return (ops.scan(body, states, SEGMENT)[1][0].swapaxes(0, 1),)
