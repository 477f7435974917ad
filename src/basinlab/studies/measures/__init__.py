"""The measures that a study can name."""

from typing import Annotated

from pydantic import Field

from basinlab.common.settings import ANY_CASE
from basinlab.studies.measures.basic import Duration, Function, Performance, Weights
from basinlab.studies.measures.counting import CountErrors, CountList
from basinlab.studies.measures.dynamics import Census, FixedPoints
from basinlab.studies.measures.neuron import Neuron
from basinlab.studies.measures.portrait import Portrait
from basinlab.studies.measures.recall import Recall

AnyMeasure = Annotated[
    Performance
    | Weights
    | Duration
    | Function
    | CountErrors
    | CountList
    | Census
    | FixedPoints
    | Recall
    | Portrait
    | Neuron,
    Field(discriminator="kind"),
    ANY_CASE,
]
