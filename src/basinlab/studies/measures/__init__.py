"""The measures that a study can name."""

from typing import Annotated

from pydantic import Field

from basinlab.studies.measures.basic import Duration, Function, Performance, Weights
from basinlab.studies.measures.dynamics import Census, FixedPoints
from basinlab.studies.measures.recall import Recall

AnyMeasure = Annotated[
    Performance | Weights | Duration | Function | Census | FixedPoints | Recall,
    Field(discriminator="kind"),
]
