import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from basinlab import stats
from basinlab.errors import InputError

NUMBERS = ["df1", "df2", "F", "p", "p_gg", "p_hf", "eta2_partial", "eta2_generalized"]
ARM = {"arm": {"new": 1, "old": -1}}


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.table[NUMBERS], b.table[NUMBERS], rtol=1e-7)


def test_one_between_factor_needs_no_subject(study):
    frame = study()
    expected = scipy_stats.f_oneway(*(rows["score"] for _, rows in frame.groupby("hidden")))
    row = stats.anova(frame, "score", between="hidden").effect("hidden")
    assert (row["F"], row["p"], row["p_trusted"]) == pytest.approx((*expected, expected.pvalue))


def test_two_conditions_give_the_paired_t_test(study):
    frame = study([12]).query("test == 'seen'")
    expected = scipy_stats.ttest_rel(*(rows["score"] for _, rows in frame.groupby("arm")))
    result = stats.anova(frame, "score", "replicate", "arm")
    contrast = result.contrast(ARM)
    assert (contrast.t, contrast.p) == pytest.approx(tuple(expected))
    assert (contrast.low, contrast.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert result.effect("arm")["estimate"] == pytest.approx(contrast.estimate)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1e-30, 0.02, -3, 1e30]), st.floats(-1e6, 1e6))
def test_order_and_units_do_not_matter(study, design, seed, scale, offset):
    frame = study(seed=seed)
    other = frame.sample(frac=1, random_state=seed)
    other["score"] = (other["score"] + offset) * scale
    assert_same(stats.anova(frame, **design), stats.anova(other, **design))


def test_holm():
    assert stats.holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    np.testing.assert_array_equal(stats.holm([np.nan, 0.6, 0.25]), [np.nan, 1, 0.75])


def test_follow_ups_count_subjects_and_state_their_family(study, design):
    result = stats.anova(study(), **design)
    pairs = result.pairwise("test", by="arm")
    assert list(pairs["df"]) == [25 - 3] * 6
    assert "test at all levels of arm together (6)" in pairs["family"][0]
    assert pairs["p_holm"].min() == pytest.approx(6 * pairs["p"].min())
    assert result.effect(["test", "arm", "hidden"])["epsilon_gg"] < 1


def test_a_simple_effect_within_is_the_anova_of_that_level(study, design):
    frame = study()
    simple = stats.anova(frame, **design).simple_effects("test", by="arm").iloc[1]
    alone = stats.anova(frame.query("arm == 'old'"), **design | {"within": "test"}).effect("test")
    assert (simple["F"], simple["p_gg"]) == pytest.approx((alone["F"], alone["p_gg"]))


def test_means_weigh_groups_equally_and_contrasts_multiply(study, design):
    frame = study()
    result = stats.anova(frame, **design)
    cells = frame.groupby(["arm", "hidden", "test"])["score"].mean()
    assert result.means()["mean"].item() == pytest.approx(cells.mean())
    held = result.means("arm", where={"hidden": "20"})
    assert list(held["mean"]) == pytest.approx([cells["new", 20].mean(), cells["old", 20].mean()])
    gain = cells["new"] - cells["old"]
    contrast = result.contrast(ARM | {"hidden": {25: 1, 15: -1}}, where={"test": "noisy"})
    assert contrast.estimate == pytest.approx(gain[25, "noisy"] - gain[15, "noisy"])


def test_size_is_the_root_mean_square_difference(study, design):
    result = stats.anova(study(), **design)
    differences = result.pairwise("test")["estimate"]
    assert result.effect("test")["estimate"] == pytest.approx(np.sqrt(np.mean(differences**2)))


def test_levels_keep_their_order(study, design):
    frame = study()
    assert stats.anova(frame, **design).levels["test"] == ("seen", "unseen", "noisy")
    frame["test"] = pd.Categorical(frame["test"], ["noisy", "spare", "unseen", "seen"])
    assert stats.anova(frame, **design).levels["test"] == ("noisy", "unseen", "seen")


def test_the_result_is_immutable_and_the_input_untouched(study, design):
    frame = study()
    result = stats.anova(frame, **design)
    table = result.table
    table["F"] = 0
    assert result.table["F"].min() > 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.notes = ()
    pd.testing.assert_frame_equal(frame, study())


def test_reused_names_are_different_subjects_and_it_says_so(study, design):
    frame = study()
    unique = frame.assign(replicate=frame["hidden"] * 100 + frame["replicate"])
    result, expected = stats.anova(frame, **design), stats.anova(unique, **design)
    assert_same(result, expected)
    assert "taken as different subjects" in result.notes[0]
    assert not expected.notes


@pytest.mark.parametrize("gap", ["row", "score", "row with a repeat"])
def test_a_subject_with_a_missing_cell_is_named_and_dropped(study, design, gap):
    frame = study()
    damaged = {
        "row": frame.drop(index=7),
        "score": frame.assign(score=frame["score"].mask(frame.index == 7)),
        "row with a repeat": pd.concat([frame.drop(index=7), frame[8:9]]),
    }[gap]
    result = stats.anova(damaged, **design)
    assert_same(result, stats.anova(frame.drop(index=range(6, 12)), **design))
    assert "Dropped 1 subject with a missing cell: 2 (hidden = 15)." in result.notes


def test_repeated_rows_are_averaged_and_it_says_so(study, design):
    frame = study()
    twice = pd.concat([frame.assign(score=frame["score"] + d * frame.index) for d in (-1, 1)])
    result = stats.anova(twice, **design)
    assert_same(result, stats.anova(frame, **design))
    assert any("Averaged repeated rows in 150 cells" in note for note in result.notes)


def test_spaces_and_letter_case_do_not_make_new_levels(study, design):
    frame = study()
    frame.loc[[6, 12], "arm"] = ["New", " new "]
    result = stats.anova(frame, **design)
    assert_same(result, stats.anova(study(), **design))
    assert "In 'arm', 'New' was read as 'new'." in result.notes


def test_scores_all_at_ceiling_get_an_explanation(study, design):
    result = stats.anova(study().assign(score=0.7), **design)
    assert "Every score is 0.7" in result.notes[-1]
    assert list(result.table["p_trusted"]) == [1] * 7
    assert result.contrast(ARM).p_trusted == 1


def test_one_term_without_variance_leaves_the_others(study, design):
    frame = study()
    frame["score"] = frame.groupby(["hidden", "replicate", "test"])["score"].transform("first")
    expected = stats.anova(frame, **design | {"within": "test"}).effect("test")
    frame["score"] += 0.1 * (frame["arm"] == "new")
    result = stats.anova(frame, **design)
    assert result.effect("test")["F"] == pytest.approx(expected["F"])
    assert result.effect("test")["trust"] == "F"
    assert np.isnan(result.effect("arm")["F"])
    assert result.effect("arm")["p_trusted"] < 0.001
    assert result.effect(["arm", "test"])["p_trusted"] == 1
    assert any("undefined for arm" in note and "no variance" in note for note in result.notes)
    contrast = result.contrast(ARM)
    assert (contrast.trusted_low, contrast.trusted_high) == pytest.approx((0.1, 0.1))


@settings(max_examples=40)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 99), st.floats(-3, 3))
def test_tiny_tied_samples_always_get_a_usable_p(study, design, sizes, seed, threshold):
    frame = study([2, *sizes], seed)
    result = stats.anova(frame.assign(score=frame["score"] > threshold), **design, resamples=64)
    pairs = result.pairwise(["arm", "hidden"])
    assert result.table["p_trusted"].between(0, 1).all()
    assert pairs["p_trusted_holm"].between(0, 1).all()
    assert (pairs["trusted_low"] <= pairs["trusted_high"]).all()
    assert stats.power(result).table["pilot_power"].between(0, 1).all()
    written = json.loads(result.to_json(), parse_constant=pytest.fail)["table"]
    assert [row["p_trusted"] for row in written] == pytest.approx(list(result.table["p_trusted"]))


def test_a_design_without_factors_still_has_a_mean():
    result = stats.anova(pd.DataFrame({"y": [1, 2, 6]}), "y")
    assert result.table.empty
    assert result.means()["mean"].item() == 3


def test_a_row_of_totals_is_not_a_group_but_a_level_may_be_called_mean():
    frame = pd.DataFrame({"g": ["max", "max", "mean", "mean", "Total"], "y": [1, 2, 4, 6, 13]})
    with pytest.raises(InputError, match="looks like a summary"):
        stats.anova(frame, "y", between="g")
    assert stats.anova(frame[:4], "y", between="g").levels["g"] == ("max", "mean")


def changed(frame, column, value):
    frame = frame.astype({column: object})
    frame.loc[3, column] = value
    return frame


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: f.query("arm == 'new'"), "'arm' has only one level"),
        (lambda f: changed(f, "score", "good"), "'good' in row 3"),
        (lambda f: changed(f, "score", np.inf), "must be finite"),
        (lambda f: changed(f, "arm", None), "empty in row 3.*keep_default_na"),
        (lambda f: changed(f, "arm", " "), "empty in row 3"),
        (lambda f: changed(f, "arm", "odl"), "rarest is arm = odl"),
        (lambda f: f.replace({"arm": {"new": "Aa", "old": "aa"}}), "may or may not be the same"),
        (lambda f: changed(f.replace({"replicate": {1: "s1"}}), "replicate", "S1"), "the same"),
        (lambda f: f.replace({"replicate": {7: "Total"}}), "looks like a summary"),
        (lambda f: f.query("hidden != 20 or test != 'seen'"), "hidden = 20 is empty.*Dropped 10"),
        (lambda f: f.query("replicate == 1"), "one subject per group"),
        (lambda f: f.assign(replicate=f.index // 3), "'arm'. Give it as a between factor"),
        (lambda f: f.assign(score=np.nan), "no values"),
        (lambda f: f.assign(arm=f.index, test=f.index), "limit"),
        (lambda f: f.rename(columns={"score": "scores"}), "Did you mean 'scores'"),
        (lambda f: f[:0], "no rows"),
    ],
)
def test_a_table_that_cannot_be_analysed_gets_the_cause(study, design, damage, message):
    with pytest.raises(InputError, match=message):
        stats.anova(damage(study()), **design)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.means("arms"), "Did you mean 'arm'"),
        (lambda r: r.means("arm", where={"arm": "new"}), "twice"),
        (lambda r: r.contrast({"arm": {"neww": 1}}), "Did you mean 'new'"),
        (lambda r: r.contrast({"arm": {"new": 0}}), "not all zero"),
        (lambda r: r.contrast({"arm": [1, -1]}), "by factor and level"),
        (lambda r: r.pairwise([]), "at least one"),
    ],
)
def test_a_bad_follow_up_gets_the_cause(study, design, ask, message):
    with pytest.raises(InputError, match=message):
        ask(stats.anova(study(), **design))
