"""After the table: marginal means, contrasts, pairwise comparisons and simple effects."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from basinlab.errors import InputError
from basinlab.stats.design import Levels, cell_weights
from basinlab.stats.effects import Effect, Resampling, assess, t_critical
from basinlab.stats.sample import Sample

MAX_COMPARISONS = 2_000


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of means, tested against zero. Intervals are 95%.

    `p_trusted`, `trusted_low` and `trusted_high` are those of the t test if `trust` is "t". If it
    is "permutation" they come from resampling, and `reason` says what is wrong with the t test.
    """

    estimate: float
    se: float
    low: float
    high: float
    t: float
    df: int
    p: float
    p_permutation: float
    bootstrap_low: float
    bootstrap_high: float
    trust: str
    reason: str
    p_trusted: float
    trusted_low: float
    trusted_high: float


def holm(p: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values. A NaN stays NaN and still counts towards the family."""
    p = np.asarray(p, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def marginal_means(sample: Sample, names: Sequence[str], where: Levels) -> pd.DataFrame:
    _check_distinct(sample, *names, *where)
    chosen = _pin(sample, where) | {name: np.eye(len(sample.factor(name))) for name in names}
    between, within = cell_weights(sample.between, chosen), cell_weights(sample.within, chosen)
    means = between @ sample.means @ within.T
    spread = np.linalg.norm(sample.residuals @ within.T, axis=0) / sample.error_df**0.5
    spread[spread <= sample.rounding] = 0
    se = np.outer(np.sqrt(between**2 @ (1 / sample.sizes)), spread)

    stored = [factor for factor in sample.between + sample.within if factor.name in names]
    axes = [stored.index(sample.factor(name)) for name in names]
    mean, error = (a.reshape([len(f) for f in stored]).transpose(axes).ravel() for a in (means, se))
    margin = error * t_critical(sample.error_df)
    values = {"mean": mean, "se": error, "df": sample.error_df}
    values |= {"low": mean - margin, "high": mean + margin}
    return _label(list(_cells(sample, names)), pd.DataFrame(values))


def contrast(
    sample: Sample,
    weights: Mapping[str, Mapping[Hashable, float]],
    where: Levels,
    options: Resampling,
) -> Contrast:
    if not all(isinstance(levels, Mapping) for levels in weights.values()):
        raise InputError("Give weights by factor and level, as in {'arm': {'a': 1, 'b': -1}}.")
    _check_distinct(sample, *weights, *where)
    chosen = {name: sample.factor(name).weigh(levels) for name, levels in weights.items()}
    return _contrast(sample, chosen | _pin(sample, where), options)


def contrasts(
    sample: Sample,
    planned: Mapping[str, Mapping[str, Mapping[Hashable, float]]],
    options: Resampling,
) -> pd.DataFrame:
    options = _for_family(len(planned), options)
    rows = [
        {"contrast": name, **vars(contrast(sample, weights, {}, options))}
        for name, weights in planned.items()
    ]
    return _adjust(rows, "p", f"the planned contrasts ({len(rows)})")


def _contrast(sample: Sample, chosen: Mapping[str, np.ndarray], options: Resampling) -> Contrast:
    between, within = cell_weights(sample.between, chosen), cell_weights(sample.within, chosen)
    return _as_contrast(sample, between, within, assess(sample, [between], [within], options)[0, 0])


def _as_contrast(
    sample: Sample, between: np.ndarray, within: np.ndarray, effect: Effect
) -> Contrast:
    variance = np.sum(between**2 / sample.sizes) * np.sum(within**2) * effect.ss_error / effect.df2
    se = math.sqrt(variance)
    margin = se * t_critical(effect.df2)
    interval = effect.estimate - margin, effect.estimate + margin
    bootstrap = effect.bootstrap_low, effect.bootstrap_high
    trusted = bootstrap if effect.reason and not math.isnan(bootstrap[0]) else interval
    return Contrast(
        estimate=effect.estimate,
        se=se,
        low=interval[0],
        high=interval[1],
        t=effect.estimate / se if se else math.nan,
        df=effect.df2,
        p=effect.p,
        p_permutation=effect.p_permutation,
        bootstrap_low=bootstrap[0],
        bootstrap_high=bootstrap[1],
        trust="permutation" if effect.reason else "t",
        reason=effect.reason,
        p_trusted=effect.p_trusted,
        trusted_low=trusted[0],
        trusted_high=trusted[1],
    )


def pairwise(
    sample: Sample, names: Sequence[str], by: Sequence[str], options: Resampling
) -> pd.DataFrame:
    _check_distinct(sample, *names, *by)
    cells = _count_cells(sample, names)
    count = math.comb(cells, 2) * _count_cells(sample, by)
    options = _for_family(count, options)
    labels, rows = [], []
    for where in _cells(sample, by):
        for a, b in combinations(_cells(sample, names), 2):
            labels.append(where)
            pair = _difference(sample, {**a, **where}, {**b, **where}, options)
            rows.append({"first": _name(a), "second": _name(b), **vars(pair)})
    family = f"the pairwise comparisons of {' × '.join(names)}{_within_each(by)} ({count})"
    return _label(labels, _adjust(rows, "p", family))


def _difference(sample: Sample, a: Levels, b: Levels, options: Resampling) -> Contrast:
    (between_a, within_a), (between_b, within_b) = (
        (cell_weights(sample.between, chosen), cell_weights(sample.within, chosen))
        for chosen in (_pin(sample, a), _pin(sample, b))
    )
    if np.array_equal(between_a, between_b):
        between, within = between_a, within_a - within_b
    elif np.array_equal(within_a, within_b):
        between, within = between_a - between_b, within_a
    else:
        return _crossed_difference(sample, between_a, within_a, between_b, within_b, options)
    return _as_contrast(sample, between, within, assess(sample, [between], [within], options)[0, 0])


def _crossed_difference(
    sample: Sample,
    between_a: np.ndarray,
    within_a: np.ndarray,
    between_b: np.ndarray,
    within_b: np.ndarray,
    options: Resampling,
) -> Contrast:
    """One group in one condition against another group in another condition.

    The groups share no subject, so each side contributes one score per subject. Stacking the
    sample once per side keeps the error pooled over all groups, as in every other contrast.
    """
    sides = np.vstack([sample.scores @ within_a.T, sample.scores @ within_b.T])
    stacked = replace(sample, scores=sides, sizes=np.tile(sample.sizes, 2))
    between, one = np.hstack([between_a, -between_b]), np.ones((1, 1))
    effect = assess(stacked, [between], [one], options)[0, 0]
    # Each side is a mean with an error of its own; `_as_contrast` takes the two as one pool.
    errors = np.sum((sample.residuals @ np.vstack([within_a, within_b]).T) ** 2, axis=0)
    leverage = np.vstack([between_a, between_b]) ** 2 @ (1 / sample.sizes)
    ss_error = float(leverage @ errors / leverage.sum()) if effect.ss_error else 0.0
    f = effect.ss / ss_error * sample.error_df if ss_error else math.nan
    p = float(special.fdtrc(1, sample.error_df, f))
    effect = replace(effect, ss_error=ss_error, df2=sample.error_df, p=p, p_gg=p)
    return _as_contrast(stacked, between, one, effect)


def simple_effects(
    sample: Sample, names: Sequence[str], by: Sequence[str], options: Resampling
) -> pd.DataFrame:
    _check_distinct(sample, *names, *by)
    count = _count_cells(sample, by) if names else 0
    options = _for_family(count, options)
    labels, rows = list(_cells(sample, by)), []
    for where in labels:
        chosen = _pin(sample, where) | {name: sample.factor(name).differences() for name in names}
        between, within = cell_weights(sample.between, chosen), cell_weights(sample.within, chosen)
        effect = assess(sample, [between], [within], options)[0, 0]
        rows.append({"effect": ":".join(names), **effect.record()})
    family = f"the tests of {' × '.join(names)}{_within_each(by)} ({count})"
    return _label(labels, _adjust(rows, "p_gg", family))


def _for_family(count: int, options: Resampling) -> Resampling:
    if not count:
        raise InputError("Name at least one factor to compare.")
    if count > MAX_COMPARISONS:
        raise InputError(f"That makes {count:,} comparisons; the limit is {MAX_COMPARISONS:,}.")
    return replace(options, family=count)


def _adjust(rows: list[dict], parametric: str, family: str) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return frame.assign(
        p_holm=holm(frame[parametric]), p_trusted_holm=holm(frame["p_trusted"]), family=family
    )


def _within_each(by: Sequence[str]) -> str:
    return f" at all levels of {' × '.join(by)} together" if by else ""


def _label(cells: list[dict], values: pd.DataFrame) -> pd.DataFrame:
    """Puts the factors' levels first. A factor called `mean`, say, becomes `mean_level`."""
    levels = {
        f"{name}_level" if name in values else name: [cell[name] for cell in cells]
        for name in cells[0]
    }
    return pd.concat([pd.DataFrame(levels), values], axis=1)


def _cells(sample: Sample, names: Sequence[str]) -> Iterator[dict[str, Hashable]]:
    for levels in product(*(sample.factor(name).levels for name in names)):
        yield dict(zip(names, levels, strict=True))


def _count_cells(sample: Sample, names: Sequence[str]) -> int:
    return math.prod(len(sample.factor(name)) for name in names)


def _name(cell: Levels) -> str:
    return ", ".join(map(str, cell.values()))


def _pin(sample: Sample, where: Levels) -> dict[str, np.ndarray]:
    return {name: sample.factor(name).weigh({level: 1}) for name, level in where.items()}


def _check_distinct(sample: Sample, *names: str) -> None:
    for name in names:
        if names.count(sample.factor(name).name) > 1:
            raise InputError(f"'{name}' is given twice. Compare it or hold it fixed, not both.")
