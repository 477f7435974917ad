import numpy as np
import pandas as pd
import pytest
from scipy import stats as scipy_stats

from basinlab import stats
from basinlab.stats import permutation

GAIN = {"arm": {"new": 1, "old": -1}}


@pytest.mark.parametrize(("subjects", "tolerance"), [(2, 0), (7, 0), (13, 0), (17, 0.02)])
def test_permutation_p_matches_enumeration(paired, subjects, tolerance):
    gains = np.random.default_rng(subjects).normal(0.4, size=subjects).round(1)
    exact = scipy_stats.permutation_test(
        [gains], np.mean, permutation_type="samples", n_resamples=np.inf
    )
    result = paired(gains)
    assert result.contrast(GAIN).p_permutation == pytest.approx(exact.pvalue, abs=tolerance + 1e-12)
    assert result.effect("arm")["p_permutation"] == result.contrast(GAIN).p_permutation


def test_a_few_differences_among_many_ties_give_the_sign_test(paired):
    contrast = paired(np.r_[np.ones(4), np.zeros(9_996)]).contrast(GAIN)
    assert contrast.p < 0.05
    assert (contrast.trust, contrast.p_trusted) == ("permutation", 2 / 2**4)


def test_batches_do_not_change_p(study, design, monkeypatch):
    whole = stats.anova(study(), **design).table["p_permutation"]
    monkeypatch.setattr(permutation, "BATCH_VALUES", 1)
    assert list(stats.anova(study(), **design).table["p_permutation"]) == list(whole)


def test_resampling_follows_its_seed(study, design):
    first, again, other = (stats.anova(study(), **design, seed=seed).table for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert list(first["p_permutation"]) != list(other["p_permutation"])


@pytest.mark.parametrize("subjects", [80, 5_000])
def test_the_bootstrap_interval_matches_scipy(paired, subjects):
    random = np.random.default_rng(0)
    gains = random.exponential(size=subjects)
    expected = scipy_stats.bootstrap(
        [gains], np.mean, n_resamples=2000, method="percentile", random_state=0
    )
    contrast = paired(gains).contrast(GAIN)
    assert (contrast.bootstrap_low, contrast.bootstrap_high) == pytest.approx(
        tuple(expected.confidence_interval), abs=0.5 * contrast.se
    )


def test_a_ceiling_moves_the_verdict_to_resampling(study, design):
    frame = study()
    assert stats.anova(frame, **design).contrast(GAIN).trust == "t"
    result = stats.anova(frame.assign(score=frame["score"].clip(upper=1)), **design)
    contrast, row = result.contrast(GAIN), result.effect("arm")
    assert "at the ceiling, 1" in contrast.reason
    assert (contrast.p_trusted, contrast.trusted_low) == (
        contrast.p_permutation,
        contrast.bootstrap_low,
    )
    assert (row["trust"], row["p_trusted"]) == ("permutation", row["p_permutation"])


def test_a_large_family_can_still_reach_significance():
    frame = pd.DataFrame({"id": np.repeat(range(30), 22), "arm": np.tile(range(22), 30)})
    frame["y"] = frame["arm"] == 0
    assert stats.anova(frame, "y", "id", "arm").pairwise("arm")["p_trusted_holm"][0] < 0.01


def null_scores(kind, random, frame):
    noise = random.normal(size=len(frame))
    if kind == "no sphericity":
        return noise * np.where(frame["test"] == "noisy", 10, 1)
    if kind == "unequal variances":
        return noise * np.where(frame["hidden"] == 15, 5, 1)
    return np.minimum(noise, -0.3)


@pytest.mark.parametrize("kind", ["no sphericity", "unequal variances", "ceiling"])
def test_false_positives_stay_at_alpha(study, design, kind):
    random, frame = np.random.default_rng(0), study((8, 20, 20))
    frame = frame.astype({"arm": "category", "test": "category"})
    rows = []
    for seed in range(300):
        frame["score"] = null_scores(kind, random, frame)
        result = stats.anova(frame, **design, resamples=256, seed=seed)
        rows += [result.effect(["test", *others]) for others in ([], ["arm"], ["hidden"])]
    rates = (pd.DataFrame(rows)[["p", "p_trusted"]] <= 0.05).mean()
    assert rates["p_trusted"] == pytest.approx(0.05, abs=0.022)  # three standard errors
    if kind != "ceiling":
        assert rates["p"] > 0.075  # the scenario does mislead the plain F test


@pytest.mark.parametrize(("size", "differing"), [(5, 5), (5, 4), (6, 3)])
def test_a_group_of_ties_adds_no_evidence(size, differing):
    gains = np.zeros(2 * size)
    gains[:differing] = np.linspace(0.4, 0.5, differing)
    wide = pd.DataFrame({"id": range(2 * size), "y_new": 1, "y_old": 1 - gains})
    frame = stats.from_wide(wide.assign(group=wide["id"] // size), "y", "id", "arm", "group")
    contrast = stats.anova(frame, "y", "id", "arm", "group").contrast(GAIN)
    assert (contrast.trust, contrast.p_trusted) == ("permutation", 2 / 2**differing)


def test_a_small_group_that_varies_more_gives_no_excess_of_false_positives():
    random, frame = np.random.default_rng(0), pd.DataFrame({"small": np.arange(24) < 6})
    tests = []
    for seed in range(1000):
        frame["y"] = random.normal(size=24) * np.where(frame["small"], 2, 1)
        row = stats.anova(frame, "y", between="small", resamples=256, seed=seed).effect("small")
        tests.append([row["p"], row["p_trusted"]])
    plain, trusted = (np.array(tests) <= 0.05).mean(axis=0)
    assert plain > 0.12
    assert trusted < 0.08  # resting on Bartlett's test alone gives 0.125
