"""Pictures of single networks: one function for each kind of exhibit that a measure returns."""

from collections.abc import Callable

from basinlab.report.exhibits import images, sequences, states
from basinlab.report.page import Section
from basinlab.studies.run import Run, Shown

DRAW: dict[str, Callable[[Run, list[Shown]], Section]] = {
    "counting": sequences.counting,
    "sequence": sequences.any_task,
    "census": states.census,
    "fixed_points": states.fixed_points,
    "recall": images.recall,
}
