"""The tasks that a study can name."""

from typing import Annotated

from pydantic import Field

from basinlab.common.settings import ANY_CASE
from basinlab.data.tasks.array_files import Arrays
from basinlab.data.tasks.base import Files, Sizes, Task
from basinlab.data.tasks.counting import Counting
from basinlab.data.tasks.generated import FlipFlop, Function, NeuroGym
from basinlab.data.tasks.pictures import Images
from basinlab.data.tasks.points import Points

AnyTask = Annotated[
    Counting | FlipFlop | Arrays | Function | NeuroGym | Images | Points,
    Field(discriminator="kind"),
    ANY_CASE,
]

__all__ = ["AnyTask", "Files", "Sizes", "Task"]
