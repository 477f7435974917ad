"""Tables with one column per condition, turned into tables with one score per row."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from basinlab.errors import InputError, suggest
from basinlab.stats.columns import SUMMARY_ROWS
from basinlab.stats.design import Names, as_names

_SEPARATORS = "_: .-/"
_DERIVED = SUMMARY_ROWS | {"avg", "sd", "diff", "difference", "change", "delta"}


def condition_columns(
    names: Sequence[str], dv: str, within: Sequence[str], *, certain: bool = False
) -> dict[str, tuple[str, ...]]:
    """The levels in each name that reads like `score_pre_easy` or `pre_easy`.

    With one within factor any column could pass for a level, `age` too. So unless the caller is
    `certain` of the names, they must then start with the score's.
    """
    prefix = re.compile(rf"{re.escape(dv)}[{re.escape(_SEPARATORS)}]+(?=.)", re.IGNORECASE)
    prefixed = {name: name[match.end() :] for name in names if (match := prefix.match(name))}
    if certain:
        stems = {name: prefixed.get(name, name) for name in names}
    else:
        stems = prefixed or ({name: name for name in names} if len(within) > 1 else {})
        if summary := next((n for n, stem in prefixed.items() if stem.lower() in _DERIVED), ""):
            raise InputError(
                f"The column '{summary}' may be a condition, or a summary of the others. List the "
                "conditions' columns, with --wide or `columns`."
            )
    if len(within) == 1:
        return {name: (stem,) for name, stem in stems.items()}
    readings = (
        {
            name: tuple(map(str.strip, stem.split(mark)))
            for name, stem in stems.items()
            if stem.count(mark) == len(within) - 1
        }
        for mark in _SEPARATORS
    )
    return max(readings, key=len)


def from_wide(
    frame: pd.DataFrame,
    dv: str,
    subject: str,
    within: Names,
    between: Names = (),
    *,
    columns: Sequence[str] | Mapping[str, Sequence] | None = None,
) -> pd.DataFrame:
    """A long frame for `anova`, in which the score is called `dv`.

    `columns` lists the score columns, or maps each to its levels of the `within` factors. By
    default they are those named like `score_pre`, or with several factors also like `pre_easy`.
    """
    within, keep = as_names(within), [subject, *as_names(between)]
    if not within:
        raise InputError("A wide table needs a name for the within factor that its columns form.")
    for name in [*keep, *(() if columns is None else columns)]:
        if name not in frame.columns:
            raise InputError(f"The table has no column '{name}'. {suggest(name, frame.columns)}")
    if not isinstance(columns, Mapping):
        given = columns is not None
        names = [str(name) for name in (frame if columns is None else columns) if name not in keep]
        columns = condition_columns(names, dv, within, certain=given)
        if not columns or (given and len(columns) < len(names)):
            raise InputError(
                f"Cannot tell the conditions from the columns {', '.join(names)}. "
                f"Name each like '{'_'.join([dv, *(f'<{name}>' for name in within)])}'."
            )
    cells = [tuple(levels) for levels in columns.values()]
    if any(len(cell) != len(within) for cell in cells):
        raise InputError(f"Each score column needs one level for each of {', '.join(within)}.")
    levels = list(zip(*cells, strict=True))
    if len(set(cells)) != math.prod(len(set(column)) for column in levels):
        raise InputError(
            f"The columns {', '.join(columns)} do not cover every combination of "
            f"{' and '.join(within)}. Add the missing ones, or list only the score columns."
        )
    long = frame[keep].iloc[np.repeat(np.arange(len(frame)), len(cells))].copy()
    for name, column in zip(within, levels, strict=True):
        long[name] = list(column) * len(frame)
    long[dv] = frame[list(columns)].to_numpy().ravel()
    long.attrs = frame.attrs
    return long
