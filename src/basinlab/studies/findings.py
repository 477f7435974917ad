"""What a run found, in a few sentences."""

import math
from collections import Counter, defaultdict
from typing import Any

from basinlab.common.wording import capitalised, listed
from basinlab.stats.formats import number
from basinlab.studies.verdicts import test_text

_MOST_FINDINGS = 6
_DIRECTIONS = {True: "higher than", False: "lower than"}


def answer(headline: dict[str, Any], alpha: float, cells: int) -> str:
    """How each arm compares with the control on the headline score, without numbers."""
    rows = [row for row in headline["comparisons"] if row["control"] and "estimate" in row]
    tests: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        clear = row["p_trusted"] < alpha
        relation = "not clearly different from" if not clear else _DIRECTIONS[row["estimate"] > 0]
        tests[row["arm"], relation] += row["where"].values()
    arms: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (arm, relation), names in tests.items():
        arms[relation, f" ({' and '.join(names)})" if names else ""].append(f"“{arm}”")
    clauses = [
        f"{listed(names)} {'is' if len(names) == 1 else 'are'} {relation} "
        f"“{rows[0]['control']}”{where}"
        for (relation, where), names in arms.items()
    ]
    start = "In" if cells == 1 else f"Averaged over {cells:,} cells, in"
    return f"{start} {headline['label']}, {'; '.join(clauses)}." if clauses else ""


def in_figures(
    analyses: dict[str, Any], claims: list[dict[str, Any]], counts: dict[str, int]
) -> list[str]:
    """The arms against each other; or, where grand means would say little, the first claims."""
    rows = [
        (analysis["label"], row)
        for analysis in analyses.values()
        for row in analysis["comparisons"]
        if not any(map(math.isnan, row["means"]))
    ]
    if claims and (
        any("cells" in claim for claim in claims) or not any(r["control"] for _, r in rows)
    ):
        sentences = [
            f"{claim['verdict'].capitalize()}: {claim['text']} "
            f"({claim['score']}: {claim['ours'].rstrip('.')})"
            for claim in claims[:_MOST_FINDINGS]
        ]
    else:
        sentences = [_comparison(*row) for row in rows[:_MOST_FINDINGS]]
        if sentences and counts["cells"] > 1:
            sentences.append(f"Those are means over the design's {counts['cells']:,} cells.")
    if claims:
        tally = Counter(claim["verdict"] for claim in claims)
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in tally.most_common())
        sentences.append(f"Claims: {verdicts}.")
    if counts["excluded"]:
        failed = f"; {counts['failed']:,} networks failed with NaN" if counts["failed"] else ""
        sentences.append(
            f"{counts['excluded']:,} of {counts['replicates']:,} replicates were excluded{failed}."
        )
    return sentences


def _comparison(label: str, row: dict[str, Any]) -> str:
    where = "".join(f" ({level})" for level in row["where"].values())
    start = f"{capitalised(label)}{where}: "
    if row["control"] is not None:
        first, second = map(_rounded, row["means"])
        start += f"{row['arm']} {first}, {row['control']} {second}"
    if "estimate" not in row:
        alone = "" if row["control"] else _rounded(row["means"][0])
        return f"{start}{alone}; too few replicates for an interval."
    bounds = f"95% interval {_rounded(row['trusted_low'])} to {_rounded(row['trusted_high'])}"
    if row["control"] is None:
        return f"{start}{_rounded(row['estimate'])} ({bounds})."
    return f"{start}; difference {_rounded(row['estimate'])} ({bounds}; {test_text(row)})."


def _rounded(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 100 else number(value)
