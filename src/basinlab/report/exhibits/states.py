"""Attractors and fixed points in state space."""

from basinlab.common.plotting import COLOURS, DASHES, literal
from basinlab.report.page import Picture, Section, new_figure
from basinlab.report.words import long_form, network_name, one_test_set, twins_or_cells
from basinlab.studies.records import read_result
from basinlab.studies.run import Run, Shown


def census(run: Run, shown: list[Shown]) -> Section:
    return Section("Attractors", _pictures(shown, "attractors"))


def fixed_points(run: Run, shown: list[Shown]) -> Section:
    return Section("Fixed points", _pictures(shown, "fixed points"))


def _pictures(shown: list[Shown], what: str) -> list[Picture]:
    pictures = []
    for one in twins_or_cells(one_test_set(shown)):
        result, paths = read_result(one.arrays["result"]), one.arrays.get("trajectories")
        figure = new_figure(4.6, 4)
        result.plot(figure.subplots(), trajectories=paths).set_title(literal(network_name(one)))
        caption = f"{network_name(one)}, replicate {one.replicate}: its {what}"
        if paths is not None:
            caption += f" under constant input, and its paths through {len(paths)} test examples"
        name, data = f"{what}-{network_name(one)}", result.to_frame()
        pictures.append(Picture(name, f"{caption}.", figure, data))
    return pictures


def count_list(run: Run, shown: list[Shown]) -> Section:
    pictures = list(map(_list_paths, twins_or_cells(one_test_set(shown), most=6)))
    return Section("The path through the count list", pictures)


def _list_paths(one: Shown) -> Picture:
    figure = new_figure(4.2, 3.6)
    ax = figure.subplots()
    for (when, states), colour, dash in zip(one.arrays.items(), COLOURS, DASHES, strict=False):
        label = {"then": "before, reciting", "now": "after, counting"}[when]
        ax.plot(*states[1:].T, dash, color=colour, marker="o", ms=11, mfc="white", label=label)
        ax.plot(*states[0], "*", color=colour, ms=13)
        for word, point in enumerate(states[1:], 1):
            ax.annotate(str(word), point, ha="center", va="center", size=7, color=colour)
    ax.set(xlabel="component 1", ylabel="component 2", title=literal(network_name(one)))
    figure.legend(loc="outside lower center", ncols=2, markerscale=0.5)
    caption = (
        f"{network_name(one)}, replicate {one.replicate}: the hidden state at each number word, "
        "before and after learning to count. Stars are the resting points."
    )
    data = long_form(one.arrays, ["word", "component"]).assign(word=lambda rows: rows["word"] - 1)
    return Picture(f"list-path-{network_name(one)}", caption, figure, data)
