"""Pictures of single networks: one function for each kind of exhibit that a measure returns."""

from collections.abc import Callable

from basinlab.report.exhibits import images, likeness, lines, planes, sequences, states
from basinlab.report.page import Section
from basinlab.studies.run import Run, Shown

DRAW: dict[str, Callable[[Run, list[Shown]], Section]] = {
    "counting": sequences.counting,
    "sequence": sequences.any_task,
    "count_list": states.count_list,
    "census": states.census,
    "fixed_points": states.fixed_points,
    "neuron": lines.slopes,
    "line": lines.cobwebs,
    "plane": planes.planes,
    "recall": images.recall,
    "weak_labels": likeness.weak_labels,
}
