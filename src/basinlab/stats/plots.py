"""Profile plots and power curves."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, ScalarFormatter

from basinlab.common.plotting import axes_or_new, legend_beside, literal, series_style


def _axes(given: Axes | None) -> Axes:
    ax = axes_or_new(given)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def draw_means(
    means: pd.DataFrame, x: str, lines: Sequence[str], ylabel: str, ax: Axes | None = None
) -> Axes:
    """A profile plot of the frame that `Anova.means([*lines, x])` gave."""
    # By position, since a factor named like a statistic has a changed column name.
    names = means.iloc[:, : len(lines) + 1].astype(str).to_numpy()
    levels = list(dict.fromkeys(names[:, -1]))
    mean, low, high = (
        means[name].to_numpy(float).reshape(-1, len(levels)) for name in ("mean", "low", "high")
    )
    ax, count = _axes(ax), len(mean)
    handles = [
        ax.errorbar(
            np.arange(len(levels)) + (i - (count - 1) / 2) * min(0.05, 0.4 / count),
            mean[i],
            np.abs([mean[i] - low[i], high[i] - mean[i]]),
            capsize=3,
            **series_style(i),
        )
        for i in range(count)
    ]
    slant: dict = {"rotation": 30, "ha": "right"} if sum(map(len, levels)) > 40 else {}
    ax.set_xticks(range(len(levels)), [literal(level) for level in levels], **slant)
    ax.set(xlabel=literal(x), ylabel=literal(ylabel), xlim=(-0.4, len(levels) - 0.6))
    if lines:
        labels = [", ".join(row) for row in names[:: len(levels), :-1]]
        legend_beside(ax, dict(zip(labels, handles, strict=True)), ", ".join(lines))
    return ax


def draw_power(
    dv: str, replicates: np.ndarray, curves: Mapping[str, np.ndarray], goal: float, ax: Axes | None
) -> Axes:
    ax = _axes(ax)
    handles = {
        name: ax.plot(replicates, power, markersize=0, **series_style(index))[0]
        for index, (name, power) in enumerate(curves.items())
    }
    ax.axhline(goal, color="0.6", linewidth=0.8, zorder=0)
    ax.set_xscale("log")
    ticks = [step * 10**power for power in range(6) for step in (1, 2, 5)]
    ax.set_xticks([tick for tick in ticks if replicates[0] <= tick <= replicates[-1]])
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="replicates per group", ylabel="power", ylim=(0, 1.02), title=literal(dv))
    legend_beside(ax, handles)
    return ax
