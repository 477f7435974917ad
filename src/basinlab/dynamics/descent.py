"""Takes many starts to the minima of the speed |step(x) - x|."""

import numpy as np

from basinlab.dynamics import geometry, solvers
from basinlab.dynamics.maps import Map


def descend(map: Map, starts: np.ndarray, period: int) -> tuple[np.ndarray, np.ndarray]:
    """The minima, and how many starts each stands for."""
    ends = solvers.levenberg_marquardt(map, starts.astype(np.float64), period)
    heads, counts = np.unique(geometry.leaders(ends, 1e-9 * map.size(ends)), return_counts=True)
    return ends[heads], counts
