"""The kinds of stage that a study can name."""

from typing import Annotated

from pydantic import Field

from basinlab.common.settings import ANY_CASE
from basinlab.studies.stages.base import Entrant, Work
from basinlab.studies.stages.controls import Control
from basinlab.studies.stages.layers import Centre, Prune
from basinlab.studies.stages.memories import Lookup, Store
from basinlab.studies.stages.train import Train

AnyStage = Annotated[
    Train | Control | Centre | Prune | Store | Lookup, Field(discriminator="kind"), ANY_CASE
]

__all__ = ["AnyStage", "Control", "Entrant", "Train", "Work"]
