"""Profile plots and power curves."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, ScalarFormatter

from basinlab.stats.design import Levels, describe
from basinlab.stats.followup import marginal_means
from basinlab.stats.sample import Sample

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


def draw_profile(
    sample: Sample, x: str, lines: Sequence[str], where: Levels, ax: Axes | None
) -> Axes:
    means = marginal_means(sample, [*lines, x], where)
    levels = [str(level) for level in sample.factor(x).levels]
    count = len(means) // len(levels)
    ax, handles, labels = _axes(ax), [], []
    for i in range(count):
        line = means.iloc[i * len(levels) : (i + 1) * len(levels)]
        dodge = (i - (count - 1) / 2) * min(0.05, 0.4 / count)
        handles.append(
            ax.errorbar(
                np.arange(len(levels)) + dodge,
                line["mean"],
                line["high"] - line["mean"],
                marker=MARKERS[i % len(MARKERS)],
                capsize=3,
                **_style(i),
            )
        )
        labels.append(literal(", ".join(str(line.iloc[0, j]) for j in range(len(lines)))))
    slant: dict = {"rotation": 30, "ha": "right"} if sum(map(len, levels)) > 40 else {}
    ax.set_xticks(range(len(levels)), [literal(level) for level in levels], **slant)
    ax.set_xlim(-0.4, len(levels) - 0.6)
    ax.set(xlabel=literal(x), ylabel=f"{literal(sample.dv)} (mean, 95% interval)")
    if where:
        ax.set_title(literal(describe(where)))
    if lines:
        ax.legend(handles, labels, title=literal(", ".join(lines)), frameon=False)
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
