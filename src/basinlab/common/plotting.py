"""What all figures share: colours that suit colour-blind readers, markers, and literal text."""

from typing import Any

# Okabe and Ito's palette, without the yellow that is lost on white.
BLUE, ORANGE, GREEN, PINK = "#0072B2", "#E69F00", "#009E73", "#CC79A7"
VERMILION, SKY = "#D55E00", "#56B4E9"
COLOURS = (BLUE, ORANGE, GREEN, PINK, VERMILION, SKY, "#000000")
MARKERS = "osD^vP"
DASHES = ("-", "--", ":", "-.")


def series_style(index: int) -> dict[str, Any]:
    """Colour, marker and dashes all change, so that series stay apart when printed in grey."""
    choices = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES}
    return {name: options[index % len(options)] for name, options in choices.items()}


def literal(text: object) -> str:
    """Keeps Matplotlib from reading `$5 or $6` as mathematics."""
    return str(text).replace("$", r"\$")


def axes_or_new(ax: Any, dims: int = 2) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(layout="constrained").add_subplot(projection="3d" if dims == 3 else None)


def legend_entries(*axes: Any) -> dict[str, Any]:
    """One handle for each label."""
    return {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }


def legend_beside(ax: Any, entries: dict[str, Any] | None = None, title: str = "") -> None:
    """Outside the axes, since Matplotlib's "best" place does not avoid error bars or images."""
    if entries := entries or legend_entries(ax):
        ax.legend(
            entries.values(),
            map(literal, entries),
            title=literal(title),
            loc="upper left",
            bbox_to_anchor=(1.12 if ax.name == "3d" else 1.01, 1),
            borderaxespad=0,
            frameon=False,
            fontsize="small",
        )
