"""What a run found, in a few sentences."""

import math
from collections import Counter, defaultdict
from typing import Any

from basinlab.common.wording import capitalised, counted, listed
from basinlab.stats.formats import alike
from basinlab.studies.spec import ARM
from basinlab.studies.verdicts import effect_text, estimate_text, test_text

_MOST_FINDINGS = 6
_MOST_FACTORS = 3
_RELATIONS = {  # for one arm, and for several
    1: ("scores higher than", "score higher than"),
    -1: ("scores lower than", "score lower than"),
    0: ("does not clearly differ from", "do not clearly differ from"),
}


def answer(
    headline: dict[str, Any], claims: list[dict[str, Any]], factors: list[str], alpha: float
) -> str:
    """How each arm compares with the control on the headline score, or else how claims fare."""
    rows = [row for row in headline["comparisons"] if row["control"] and "estimate" in row]
    if not rows:
        return _tally(claims) if claims else ""
    tests: dict[tuple[str, int], list[str]] = defaultdict(list)
    for row in rows:
        sign = int(math.copysign(row["p_trusted"] < alpha, row["estimate"]))
        tests[row["arm"], sign] += row["where"].values()
    arms: dict[tuple[int, str], list[str]] = defaultdict(list)
    for (arm, sign), names in tests.items():
        both = " on both test sets" if sign else " on either test set"
        where = both if len(names) == 2 else "".join(f" on “{name}”" for name in names)
        arms[sign, where].append(f"“{arm}”")
    clauses = [
        f"{listed(names)} {_RELATIONS[sign][len(names) > 1]} “{rows[0]['control']}”{where}"
        for (sign, where), names in sorted(arms.items(), key=lambda item: not item[0][0])
    ]
    averaged = [name for name in factors if name != ARM and name not in rows[0]["where"]]
    over = f", averaged over {listed(averaged)}" if averaged else ""
    return f"{capitalised(headline['label'])}{over}: {'; '.join(clauses)}."


def _tally(claims: list[dict[str, Any]]) -> str:
    tally = Counter(claim["verdict"] for claim in claims).most_common()
    if len(tally) == 1:
        subject = "The claim is" if len(claims) == 1 else f"All {len(claims)} claims are"
        return f"{subject} {tally[0][0]}."
    parts = [f"{count} {'is' if count == 1 else 'are'} {verdict}" for verdict, count in tally]
    return f"Of {len(claims)} claims, {listed(parts)}."


def in_figures(
    analyses: dict[str, Any], claims: list[dict[str, Any]], counts: dict[str, int], alpha: float
) -> list[str]:
    """The arms against each other; or, where grand means would say little, the first claims."""
    headline = next(iter(analyses.values()))
    has_control = any(row["control"] and "estimate" in row for row in headline["comparisons"])
    if claims and (any("cells" in claim for claim in claims) or not has_control):
        sentences = [
            f"{claim['verdict'].capitalize()}: {claim['text']} "
            f"({capitalised(claim['label'])}: {claim['ours'].rstrip('.')}.)"
            for claim in claims[:_MOST_FINDINGS]
        ]
    else:
        first, *others = map(_comparisons, analyses.values())
        sentences = first[:_MOST_FINDINGS] + _varied(headline, alpha)
        while others and len(sentences) + len(others[0]) <= _MOST_FINDINGS:
            sentences += others.pop(0)
        if others:
            sentences.append(f"The report has {counted(len(others), 'more score')}.")
    if claims and has_control:
        sentences.append(_tally(claims))
    if excluded := counts["excluded"]:
        failed = f"; {counted(counts['failed'], 'network')} turned NaN" * bool(counts["failed"])
        verb = "was" if excluded == 1 else "were"
        sentences.append(
            f"{excluded:,} of {counts['replicates']:,} replicates {verb} excluded{failed}."
        )
    return sentences


def _comparisons(analysis: dict[str, Any]) -> list[str]:
    """A score that is the same on both test sets is told once."""
    places: dict[str, list[str]] = defaultdict(list)
    for row in analysis["comparisons"]:
        if not any(map(math.isnan, row["means"])):
            places[_comparison(row)] += row["where"].values()
    label = capitalised(analysis["label"])
    return [
        f"{label}{f' ({where[0]})' if len(where) == 1 else ''}: {text}."
        for text, where in places.items()
    ]


def _comparison(row: dict[str, Any]) -> str:
    if "estimate" not in row:
        names = [f"{row['arm']} ", f"{row['control']} "] if row["control"] else [""]
        means = (f"{name}{mean:.3g}" for name, mean in zip(names, row["means"], strict=True))
        return f"{', '.join(means)}; too few replicates for an interval"
    bounds = row["trusted_low"], row["trusted_high"]
    if row["control"] is None:
        return estimate_text(row["estimate"], *bounds)
    first, second = (alike(mean, *bounds)[0] for mean in row["means"])
    if bounds == (0, 0):
        return f"{first} in both {row['arm']} and {row['control']}"
    difference = f"difference {estimate_text(row['estimate'], *bounds)}; {test_text(row)}"
    return f"{row['arm']} {first}, {row['control']} {second} ({difference})"


def _varied(headline: dict[str, Any], alpha: float) -> list[str]:
    """What each varied factor does to the headline score, and to the arms' difference."""
    if not headline["anova"]:
        return []
    rows = {row["effect"]: row for row in headline["anova"]["table"]}

    def depends(row: dict[str, Any]) -> str:
        return "depends" if row["p_trusted"] < alpha else "does not clearly depend"

    sentences = []
    for factor in list(headline["anova"]["between"])[:_MOST_FACTORS]:
        text = f"The score {depends(rows[factor])} on {factor} ({effect_text(rows[factor])})"
        if crossed := rows.get(f"{factor}:{ARM}"):
            text += f", and the difference between arms {depends(crossed)} on it"
            text += f" ({effect_text(crossed)})"
        sentences.append(f"{text}.")
    return sentences
