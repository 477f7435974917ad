"""Turns numbered arrangements of items into a network's inputs.

The arrangements of k items are numbered in lexicographic order, so that drawing one, or holding
one out, is arithmetic on integers. This loop is compiled because the lane kernel would otherwise
wait for its data.
"""

import numba
import numpy as np


@numba.njit(cache=True, error_model="numpy")
def render(
    sizes: np.ndarray,
    ranks: np.ndarray,
    triggers: np.ndarray,
    binomials: np.ndarray,
    postures: np.ndarray,
    brightness: float,
    context: np.ndarray,
    gestures: np.ndarray,
) -> None:
    """Fills zeroed `context` (trigger, places) and `gestures` (steps, units).

    `postures[i, p]` is the gesture for the i-th item when it stands at place p.
    """
    places = context.shape[1] - 1
    steps, units = gestures.shape[1:]
    found = np.empty(places + 1, np.int64)
    for n in range(len(sizes)):
        size, rank, items = sizes[n], ranks[n], 0
        for place in range(places):
            # So many arrangements of the remaining items have one at this place.
            with_item = binomials[places - place - 1, size - items]
            taken = rank < with_item
            found[items] = place
            rank -= 0 if taken else with_item
            items += taken
        for item in range(size):
            context[n, 1 + found[item]] = brightness / size
        context[n, 0] = triggers[n]
        if triggers[n] and size > 0:
            for step in range(steps):
                item = min(step, size - 1)
                for unit in range(units):
                    gestures[n, step, unit] = postures[item, found[item], unit]
