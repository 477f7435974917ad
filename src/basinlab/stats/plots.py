"""Profile plots and power curves."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, ScalarFormatter

OKABE_ITO = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = "osD^vP"
DASHES = ["-", "--", ":", "-."]


def literal(text: object) -> str:
    """Keeps Matplotlib from reading `$5 or $6` as mathematics."""
    return str(text).replace("$", r"\$")


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _style(index: int) -> dict:
    lap, colour = divmod(index, len(OKABE_ITO))
    return {"color": OKABE_ITO[colour], "linestyle": DASHES[lap % len(DASHES)]}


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
            marker=MARKERS[i % len(MARKERS)],
            capsize=3,
            **_style(i),
        )
        for i in range(count)
    ]
    slant: dict = {"rotation": 30, "ha": "right"} if sum(map(len, levels)) > 40 else {}
    ax.set_xticks(range(len(levels)), [literal(level) for level in levels], **slant)
    ax.set(xlabel=literal(x), ylabel=literal(ylabel), xlim=(-0.4, len(levels) - 0.6))
    if lines:
        labels = [literal(", ".join(row)) for row in names[:: len(levels), :-1]]
        # Outside the axes, since Matplotlib's "best" place does not avoid error bars.
        place: dict = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        ax.legend(handles, labels, title=literal(", ".join(lines)), frameon=False, **place)
    return ax


def draw_power(
    dv: str, replicates: np.ndarray, curves: Mapping[str, np.ndarray], goal: float, ax: Axes | None
) -> Axes:
    ax = _axes(ax)
    handles = [ax.plot(replicates, y, **_style(i))[0] for i, y in enumerate(curves.values())]
    ax.axhline(goal, color="0.6", linewidth=0.8, zorder=0)
    ax.set_xscale("log")
    ticks = [step * 10**power for power in range(6) for step in (1, 2, 5)]
    ax.set_xticks([tick for tick in ticks if replicates[0] <= tick <= replicates[-1]])
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="replicates per group", ylabel="power", ylim=(0, 1.02), title=literal(dv))
    if handles:
        labels = [literal(name) for name in curves]
        ax.legend(handles, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
