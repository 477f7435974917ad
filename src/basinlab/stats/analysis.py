"""`anova` and its result."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from basinlab.common.plotting import literal
from basinlab.common.typeset import Display, typeset
from basinlab.errors import InputError
from basinlab.stats import followup, formats
from basinlab.stats.design import Levels, Names, as_names, describe, term_weights, terms
from basinlab.stats.effects import Resampling, assess
from basinlab.stats.sample import Sample, gather

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = [
    *["effect", "df1", "df2", "F", "p", "p_gg", "p_hf", "eta2_partial", "eta2_generalized"],
    *["ss", "ss_error", "epsilon_gg", "epsilon_hf", "mauchly_w", "mauchly_p"],
    *["estimate", "bootstrap_low", "bootstrap_high", "p_permutation"],
    *["trust", "p_trusted", "reason"],
]


@dataclass(frozen=True, eq=False, repr=False)
class Anova:
    """The result of `anova`. `docs/anova.md` defines every column."""

    sample: Sample
    notes: tuple[str, ...]
    _rows: Mapping[frozenset[str], dict]
    _options: Resampling

    @property
    def table(self) -> pd.DataFrame:
        """One row per effect. Each access gives a new frame, which is yours to change."""
        return pd.DataFrame({name: [row[name] for row in self._rows.values()] for name in COLUMNS})

    @property
    def levels(self) -> dict[str, tuple[Hashable, ...]]:
        return {factor.name: factor.levels for factor in self.sample.between + self.sample.within}

    @property
    def subjects(self) -> int:
        return len(self.sample.scores)

    @property
    def dropped(self) -> tuple[str, ...]:
        """Every subject that was left out for a missing cell."""
        return self.sample.dropped

    def effect(self, factors: Names) -> dict:
        """The table's row for the main effect or interaction of `factors`, in any order."""
        if isinstance(factors, str) and factors not in self.levels:
            factors = factors.split(":")  # as the table spells it
        names = frozenset(self.sample.factor(name).name for name in as_names(factors))
        if not names:
            raise InputError("Name at least one factor.")
        return {name: self._rows[names][name] for name in COLUMNS}

    def means(self, factors: Names = (), where: Levels | None = None) -> pd.DataFrame:
        """Estimated marginal means with 95% intervals; every group counts equally."""
        return followup.marginal_means(self.sample, as_names(factors), where or {})

    def contrast(
        self, weights: Mapping[str, Mapping[Hashable, float]], where: Levels | None = None
    ) -> followup.Contrast:
        """Test `{factor: {level: weight}}`. Weights multiply; unnamed factors are averaged."""
        return followup.contrast(self.sample, weights, where or {}, self._options)

    def contrasts(
        self, planned: Mapping[str, Mapping[str, Mapping[Hashable, float]]]
    ) -> pd.DataFrame:
        """Several contrasts, `{name: weights}`, as one Holm family."""
        return followup.contrasts(self.sample, planned, self._options)

    def pairwise(self, factors: Names, by: Names = None) -> pd.DataFrame:
        """Every pair of cells of `factors`, at each level of `by`, as one Holm family."""
        return followup.pairwise(self.sample, as_names(factors), as_names(by), self._options)

    def simple_effects(self, factors: Names, by: Names) -> pd.DataFrame:
        """The F test of `factors` at each level of `by`, as one Holm family."""
        return followup.simple_effects(self.sample, as_names(factors), as_names(by), self._options)

    def plot(
        self,
        x: str,
        lines: Names = None,
        *,
        where: Levels | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A profile plot of the marginal means, on `ax` or else on a new figure."""
        from basinlab.stats.plots import draw_means

        lines, label = as_names(lines), f"{self.sample.dv} (mean, 95% interval)"
        ax = draw_means(self.means([*lines, x], where), x, lines, label, ax)
        if where:
            ax.set_title(literal(describe(where)))
        return ax

    def to_dict(self) -> dict:
        """Plain values that are valid JSON: what is undefined is None."""
        return {
            "format": 1,
            "dv": self.sample.dv,
            "within": {f.name: list(map(str, f.levels)) for f in self.sample.within},
            "between": {f.name: list(map(str, f.levels)) for f in self.sample.between},
            "subjects": self.subjects,
            "dropped": list(self.dropped),
            "seed": self._options.seed,
            "resamples": self._options.count,
            "table": formats.records(self.table),
            "notes": list(self.notes),
        }

    def to_json(self) -> str:
        return formats.as_json(self.to_dict())

    def to_text(self) -> str:
        return typeset(self.display(), "text")

    def to_markdown(self) -> str:
        return typeset(self.display(), "markdown")

    def to_latex(self) -> str:
        return typeset(self.display(), "latex")

    def to_apa(self) -> str:
        """One sentence per effect, then the notes."""
        return typeset(self.display(), "apa")

    def display(self) -> Display:
        """The table as rounded text, with its title and notes."""
        title = f"ANOVA of {self.sample.dv} (Type III, {self.subjects:,} subjects)"
        return formats.display_effects(title, list(self._rows.values()), self.notes)

    def __repr__(self) -> str:
        return self.to_text()


def anova(
    frame: pd.DataFrame,
    dv: str,
    subject: str | None = None,
    within: Names = (),
    between: Names = (),
    *,
    observed: Names = (),
    resamples: int = 4096,
    seed: int = 0,
) -> Anova:
    """Type III analysis of variance of the score `dv`, from a frame with one score per row.

    `subject` may be omitted if there are no `within` factors and each row is a subject. `observed`
    names factors that were measured, not manipulated; it affects only generalised eta squared.
    `resamples`, rounded up to a power of two, is the number of permutations; the bootstrap takes
    half as many. `seed` fixes both.
    """
    if not 64 <= resamples <= 2**20 or seed < 0:
        raise InputError("resamples must be from 64 to 1,048,576, and seed not negative.")
    sample = gather(frame, dv, subject, as_names(within), as_names(between))
    measured = {sample.factor(name).name for name in as_names(observed)}
    options = Resampling(1 << (int(resamples) - 1).bit_length(), seed)
    between_terms, within_terms = terms(sample.between), terms(sample.within)
    effects = assess(
        sample,
        [term_weights(sample.between, term) for term in between_terms],
        [term_weights(sample.within, term) for term in within_terms],
        options,
        always_resample=bool(sample.within),
    )
    rows = {}
    for (i, j), effect in effects.items():
        if names := [factor.name for factor in between_terms[i] + within_terms[j]]:
            rows[frozenset(names)] = {"effect": ":".join(names), **effect.record()}

    # Olejnik and Algina: every error, and every effect of a measured factor, is natural variance.
    natural = sum(effects[0, j].ss_error for j in range(len(within_terms)))
    natural += sum(row["ss"] for term, row in rows.items() if term & measured)
    for term, row in rows.items():
        total = natural if term & measured else natural + row["ss"]
        row["eta2_generalized"] = row["ss"] / total if total else 0.0
    return Anova(sample, (*sample.notes, *_explain(sample, list(rows.values()))), rows, options)


def _explain(sample: Sample, rows: list[dict]) -> list[str]:
    if not rows:
        return ["The design has no factor, so there is no effect to test."]
    (floor, _), (ceiling, _) = sample.bounds.values()
    if floor == ceiling:
        return [f"Every score is {floor:g}. With no variance, F is undefined and nothing differs."]
    notes = []
    for reason in dict.fromkeys(row["reason"] for row in rows if row["reason"]):
        concerned = [row for row in rows if row["reason"] == reason]
        names = ", ".join(row["effect"] for row in concerned)
        state = "unreliable" if concerned[0]["ss_error"] else "undefined"
        scope = "every effect" if len(concerned) == len(rows) > 1 else names
        notes.append(f"F is {state} for {scope}: {reason}. Use the permutation p.")
    if notes and (least := 2.0 ** (1 - len(sample.scores))) > 0.01:
        notes.append(f"With {len(sample.scores)} subjects no permutation p can be below {least:g}.")
    singular = [
        row["effect"]
        for row in rows
        if row["df2"] > sample.error_df and row["ss_error"] and pd.isna(row["mauchly_w"])
    ]
    if singular:
        notes.append(
            f"Mauchly's test is undefined for {', '.join(singular)}: there are too few subjects, "
            "or some differences between conditions never vary. The corrections still apply."
        )
    return notes
