"""Agreement with R's afex and emmeans. benchmarks/afex_comparison.py made the stored answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import basinlab as bl

TABLES = sorted((Path(__file__).parent / "afex").glob("*.table.csv"))


def compare(path):
    """R's answers for one table, each with our value and the relative error."""
    frame = pd.read_csv(path)
    within, between = ([name for name in frame if name[0] == side] for side in "wb")
    result = bl.anova(frame, dv="y", subject="id", within=within, between=between, resamples=64)
    factors = within + between
    ends = list(dict.fromkeys([factors[0], factors[-1]]))
    weights = {
        name: {level: i**2 - 2 for i, level in enumerate(result.levels[name], 1)} for name in ends
    }
    ours = {
        "means": result.means(ends),
        "pairwise": result.pairwise(ends),
        "contrast": pd.DataFrame([vars(result.contrast(weights))]),
        "simple_effects": result.simple_effects(ends[-1], by=ends[:-1]),
    }
    answers = pd.read_csv(str(path).replace(".table.", ".afex."))
    answers["ours"] = [
        result.effect(row.split(":"))[quantity]
        if kind == "table"
        else ours[kind][quantity][int(row) - 1]
        for kind, row, quantity, _ in answers.itertuples(index=False)
    ]
    assert answers.query("kind == 'table'")["row"].nunique() == len(result.table)
    is_p = answers["quantity"].isin(["p", "p_gg", "p_hf", "p_holm", "mauchly_p"])
    return answers.assign(
        table=path.name,
        error=(answers["ours"] - answers["value"]).abs() / answers["value"].abs().clip(1e-300),
        allowed=np.where(is_p, 1e-6, 1e-8),
    )


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path.name)
def test_stored_answers(path):
    answers = compare(path)
    assert (answers["error"] <= answers["allowed"]).all(), answers.nlargest(5, "error")


def test_obrien_and_kaiser(shared_data):
    expected = pd.read_csv(shared_data / "anova" / "obk_expected_afex.csv")
    table = bl.anova(
        pd.read_csv(shared_data / "anova" / "obk.long.csv"),
        dv="value",
        subject="id",
        within=["phase", "hour"],
        between=["treatment", "gender"],
        observed=["gender"],
    ).table
    assert list(table["effect"]) == list(expected["effect"])
    assert list(table["df1"]) == list(expected["num_df"])
    assert list(table["df2"]) == list(expected["den_df"])
    np.testing.assert_allclose(table["F"], expected["F"], rtol=1e-12)
    np.testing.assert_allclose(table["p"], expected["p_uncorrected"], rtol=1e-10)
    np.testing.assert_allclose(table["eta2_generalized"], expected["ges_gender_observed"])
    printed = expected["p_gg_printed"].replace("<.001", "0").astype(float)
    np.testing.assert_allclose(table["p_gg"], printed, atol=5e-4)
