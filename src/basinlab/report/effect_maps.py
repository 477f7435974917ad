"""Maps of a contrast over the cells of a design: where it holds, vanishes and reverses."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axis import Axis

from basinlab.common.plotting import literal
from basinlab.report.page import Picture, new_figure
from basinlab.studies.run import Run

_SIGNS = {"holds": "▲", "reverses": "▼"}
_MOST_LABELLED = 400


def draw(run: Run) -> list[Picture]:
    claims = [claim for claim in run.summary["claims"] if "cells" in claim]
    levels = run.summary["design"]["levels"]
    return [_map(number, claim, levels) for number, claim in enumerate(claims, 1)]


def _map(number: int, claim: dict[str, Any], levels: dict[str, list[Any]]) -> Picture:
    cells = pd.DataFrame(claim["cells"])
    factors = [name for name in cells if name in levels]
    half = (len(factors) + 1) // 2
    across, down = factors[:half], factors[half:]
    columns, rows = (list(product(*(levels[name] for name in side))) for side in (across, down))
    # Cells come in the order of the factors, with the last changing fastest.
    estimates = cells["estimate"].to_numpy(float).reshape(len(columns), len(rows)).T
    outcomes = cells["outcome"].to_numpy().reshape(len(columns), len(rows)).T

    figure = new_figure(9, min(1.9 + 0.32 * len(rows), 12))
    ax = figure.subplots()
    reach = np.nanmax(np.abs(estimates)) or 1
    colours = "RdBu" if claim["direction"] > 0 else "RdBu_r"  # blue is always as claimed
    mesh = ax.pcolormesh(estimates, cmap=colours, vmin=-reach, vmax=reach, edgecolors="w", lw=0.5)
    figure.colorbar(mesh, label=literal(f"difference in {claim['score']}"), pad=0.02)
    if estimates.size <= _MOST_LABELLED:
        for (row, column), estimate in np.ndenumerate(estimates):
            digits = f"{estimate:.1f}" if reach > 3 else f"{estimate:.2g}"
            text = "n/a" if np.isnan(estimate) else _SIGNS.get(outcomes[row, column], "") + digits
            colour = "white" if abs(estimate) > 0.6 * reach else "black"
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=8)
    _label(ax.xaxis, across, columns, "\n")
    _label(ax.yaxis, down, rows, ", ")
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    caption = (
        f"“{claim['text']}” The estimate in each cell. ▲ marks where it holds and ▼ where it "
        "reverses, after Holm's correction over the cells; unmarked cells show no clear effect."
    )
    return Picture(f"map-{number}-{claim['score']}", caption, figure, cells)


def _label(axis: Axis, factors: list[str], combinations: list[tuple], joint: str) -> None:
    names = [literal(joint.join(map(str, levels))) for levels in combinations]
    axis.set_ticks(np.arange(len(names)) + 0.5, names, size=8)
    axis.set_tick_params(length=0)
    axis.set_label_text(literal(", ".join(factors)))
