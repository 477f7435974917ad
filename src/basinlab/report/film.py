"""Film strips of recall."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from basinlab.report.exhibits.sheets import show_mosaic
from basinlab.report.page import new_figure
from basinlab.stats.plots import literal


def film_strips(frames: np.ndarray, ends: np.ndarray, captions: Sequence[str]) -> Figure:
    """One row for each image: its first states (n, frames, height, width), then its last."""
    tiles = np.concatenate([frames, ends[:, None]], axis=1)
    rows, columns, height, width = tiles.shape
    figure = new_figure(9, 0.7 + 0.75 * rows * min(height / width, 2))
    ax = figure.subplots()
    show_mosaic(
        ax, np.rint(255 * tiles.clip(0, 1)).astype(np.uint8).reshape(-1, height, width), columns
    )
    ax.set_xticks(range(columns), [*map(str, range(columns - 1)), "end"])
    ax.set_yticks(range(rows), [literal(caption) for caption in captions], size=8)
    ax.yaxis.tick_right()
    ax.set(xlabel="steps", anchor="W")
    return figure
