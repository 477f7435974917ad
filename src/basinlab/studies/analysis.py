"""The statistics of a study, which follow from its design."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from basinlab import stats
from basinlab.errors import InputError
from basinlab.stats import formats
from basinlab.studies.spec import ARM, EXCLUDED, SUBJECT, Level, Study

MOST_PAIRED_CELLS = 8  # by default, no table of more than 28 pairs
Weights = Mapping[str, Mapping[Any, float]]


class Scores:
    """One score of the replicates that were kept, and tests on any part of it."""

    def __init__(self, study: Study, results: pd.DataFrame, name: str):
        self.study, self.name = study, name
        self.frame = results[~results[EXCLUDED]].astype({name: float})
        # Each cell numbers its replicates from 1, but they are different subjects.
        for factor in study.vary:
            whose = f"{factor} " + self.frame[factor].astype(str)
            self.frame[SUBJECT] = self.frame[SUBJECT].astype(str) + ", " + whose
        self._fitted: dict[str, stats.Anova] = {}

    def level(self, factor: str, spelt: object) -> Level:
        """A level as the study has it. TOML keys are always text, though levels may be numbers."""
        for level in self.study.factors()[factor]:
            if level == spelt or str(level).lower() == str(spelt).lower():
                return level
        raise InputError(f"This run has no level '{spelt}' of {factor}.")

    def part(self, where: Mapping[str, object]) -> pd.DataFrame:
        frame = self.frame
        for factor, level in where.items():
            frame = frame[frame[factor] == self.level(factor, level)]
        return frame

    def anova(self, where: Mapping[str, object] | None = None) -> stats.Anova:
        """Of the rows at `where` alone, so that scores undefined elsewhere drop no replicate."""
        where = where or {}
        if repr(where) not in self._fitted:
            frame = self.part(where)
            if frame.empty:
                raise InputError("Every replicate concerned was excluded.")
            within, between = design(self.study, without=where)
            self._fitted[repr(where)] = stats.anova(frame, self.name, SUBJECT, within, between)
        return self._fitted[repr(where)]

    def contrast(self, weights: Weights, where: Mapping[str, object]) -> stats.Contrast:
        typed: Weights = {
            factor: {self.level(factor, level): weight for level, weight in levels.items()}
            for factor, levels in weights.items()
        }
        return self.anova(where).contrast(typed)

    def by_cell(self, weights: Weights, where: Mapping[str, object]) -> pd.DataFrame:
        """The contrast in each cell on its own, with Holm's correction over the cells."""
        cells = [
            {k: v for k, v in c.items() if k not in (*where, *weights)} for c in self.study.cells()
        ]
        rows = []
        for levels in {repr(cell): cell for cell in cells}.values():
            try:
                found = self.contrast(weights, {**where, **levels})
                values = found.estimate, found.trusted_low, found.trusted_high, found.p_trusted
            except InputError:  # too few replicates are left in this cell
                values = np.nan, np.nan, np.nan, np.nan
            rows.append(levels | dict(zip(("estimate", "low", "high", "p"), values, strict=True)))
        frame = pd.DataFrame(rows, dtype=object).astype(dict.fromkeys(list(rows[0])[-4:], float))
        frame["p_holm"] = stats.holm(frame["p"])
        significant = frame["p_holm"] < self.study.analysis.alpha
        frame["sign"] = (np.sign(frame["estimate"]) * significant).where(frame["p"].notna())
        return frame

    def means(self, factors: Sequence[str]) -> pd.DataFrame:
        """Marginal means with intervals, or plain means where the ANOVA cannot be had."""
        try:
            means = self.anova().means(factors)
            return means.set_axis([*factors, *means.columns[len(factors) :]], axis=1)
        except InputError:
            plain = self.frame.groupby(list(factors), sort=False)[self.name].mean()
            return plain.reset_index(name="mean").assign(low=np.nan, high=np.nan)


def design(
    study: Study, without: Mapping[str, object] | None = None
) -> tuple[list[str], list[str]]:
    """The within-subject and between-subject factors: those that have more than one level."""
    factors = [n for n, levels in study.factors().items() if len(levels) > 1]
    factors = [name for name in factors if name not in (without or {})]
    return [n for n in factors if n not in study.vary], [n for n in factors if n in study.vary]


def analyse(scores: Scores) -> dict[str, Any]:
    """Everything that the report shows about one score."""
    study = scores.study
    within, between = design(study)
    active = {*within, *between}
    profiles = study.analysis.profiles or _usual_profiles(within, between)
    result: dict[str, Any] = {
        "label": study.scores()[scores.name],
        "profiles": [
            {"x": x, "lines": lines, "means": formats.records(scores.means([*lines, x]))}
            for x, *lines in ([f for f in p if f in active] or [ARM] for p in profiles)
        ],
        "comparisons": _comparisons(scores),
        "anova": None,
        "tables": [],
        "note": "",
    }
    try:
        fitted = scores.anova()
    except InputError as error:
        return result | {"note": f"There is no ANOVA of {scores.name}. {error}"}
    if not active:
        return result
    families = study.analysis.pairwise
    if families is None:
        sizes = {name: len(study.factors()[name]) for name in (*within, *between)}
        families = tuple((name,) for name, size in sizes.items() if 2 < size <= MOST_PAIRED_CELLS)
    pairs = [fitted.pairwise(family) for family in families if active.issuperset(family)]
    displays = [fitted.display(), *map(formats.display, pairs)]
    return result | {
        "anova": fitted.to_dict(),
        "pairwise": [formats.records(frame) for frame in pairs],
        "tables": [asdict(display) for display in displays],
    }


def _usual_profiles(within: list[str], between: list[str]) -> list[list[str]]:
    lines = [ARM] if ARM in within else []
    return [[factor, *lines] for factor in within + between if factor != ARM] or [[ARM]]


def _comparisons(scores: Scores) -> list[dict[str, Any]]:
    """Each arm against the control; in each test set if there are just two."""
    study, rows = scores.study, []
    places = [{study.test_factor: test} for test in study.tests] if len(study.tests) == 2 else [{}]
    others = [arm for arm in study.arms if arm != study.control]
    for where in places:
        for arm in others or [study.control]:
            weights = {ARM: {arm: 1, study.control: -1}} if others else {}
            row: dict[str, Any] = {
                "arm": arm,
                "control": study.control if others else None,
                "where": where,
            }
            try:
                fitted = scores.anova(where)
                found = scores.contrast(weights, where)
                means = [fitted.contrast({ARM: {a: 1}}).estimate for a in weights.get(ARM, ())]
                row |= {"means": means, **asdict(found)}
            except InputError:
                plain = scores.part(where).groupby(ARM)[scores.name].mean()
                row |= {"means": [plain.get(a, np.nan) for a in weights.get(ARM, [arm])]}
            rows.append(row)
    return rows
