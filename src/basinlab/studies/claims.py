"""A claim that a study puts to the test. `verdicts` judges it."""

from collections.abc import Collection, Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from basinlab.common.settings import Settings
from basinlab.errors import suggest


class Claim(Settings):
    """About a mean, or else a `contrast`, an ANOVA `effect` or a family of `pairwise` tests."""

    text: str
    reported: str = ""  # what the paper found, in its own terms
    note: str = ""  # a caution, shown under the claim
    score: str | None = None  # by default the study's headline score
    where: dict[str, bool | int | float | str] = Field(default_factory=dict)
    contrast: dict[str, dict[str, float]] = Field(default_factory=dict)  # factor: level: weight
    effect: tuple[str, ...] = ()
    pairwise: tuple[str, ...] = ()
    # What is claimed:
    above: float | None = None
    below: float | None = None
    absent: bool = False  # that the contrast or effect is zero
    differ: tuple[tuple[str, str], ...] | None = None  # just these pairs; by default all
    cells: Literal["every", "some"] | None = None  # tests the contrast in each cell on its own

    @model_validator(mode="after")
    def _is_one_claim(self) -> Self:
        bounded = self.above is not None or self.below is not None
        if sum(map(bool, (self.contrast, self.effect, self.pairwise))) > 1:
            raise ValueError("give only one of contrast, effect and pairwise")
        if self.effect or self.pairwise:
            if bounded or self.cells or (self.pairwise and self.absent):
                raise ValueError("above, below and cells apply to a mean or a contrast")
        elif bounded == self.absent:
            raise ValueError("give above or below (or both), or else absent = true")
        if self.cells and not (self.contrast and {self.above, self.below} == {0, None}):
            raise ValueError("cells needs a contrast, with above = 0 or below = 0")
        return self

    @property
    def factors(self) -> list[str]:
        return [*self.where, *self.contrast, *self.effect, *self.pairwise]

    @property
    def levels(self) -> list[tuple[str, object]]:
        weighted = [(factor, level) for factor, own in self.contrast.items() for level in own]
        return [*self.where.items(), *weighted]

    def check_names(self, factors: Mapping[str, object], scores: Collection[str]) -> None:
        """Levels are not checked: a run with fewer levels leaves the claim untested."""
        for name, valid in [*((f, factors) for f in self.factors), (self.score, scores)]:
            if name is not None and name not in valid:
                raise ValueError(
                    f"the claim '{self.text}' names '{name}', which is not there. "
                    f"{suggest(name, valid)}"
                )
