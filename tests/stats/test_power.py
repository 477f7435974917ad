import numpy as np
import pandas as pd
import pytest

from basinlab import stats
from basinlab.errors import InputError


def standard(count):
    values = np.random.default_rng(0).normal(size=count)
    return (values - values.mean()) / values.std(ddof=1)


@pytest.mark.parametrize(
    ("d", "pairs", "per_group"), [(0.2, 199, 394), (0.5, 34, 64), (0.8, 15, 26)]
)
def test_counts_match_those_of_the_t_test(paired, d, pairs, per_group):
    assert stats.power(paired(3 * (standard(12) + d))).table["replicates"].item() == pairs
    assert stats.power(paired(3 * standard(12)), size=3 * d).table["replicates"].item() == pairs
    groups = pd.DataFrame({"g": [0] * 9 + [1] * 14, "y": np.r_[standard(9) + d, standard(14)]})
    assert (
        stats.power(stats.anova(groups, "y", between="g")).table["replicates"].item() == per_group
    )


def test_the_cautious_count_allows_for_a_lucky_pilot(paired):
    row = stats.power(paired(standard(400) + 0.2)).table.iloc[0]
    lower_d = 0.2 - 0.8416 / 400**0.5  # one-sided 80% limit
    assert row["replicates_cautious"] == pytest.approx((2.8016 / lower_d) ** 2 + 2, rel=0.02)
    assert pd.isna(stats.power(paired(standard(8) + 0.2)).table["replicates_cautious"].item())


def test_without_variance_the_permutation_test_sets_the_count(paired):
    plan = stats.power(paired(np.ones(3)))
    assert plan.table["replicates"].item() == 6  # 2 / 2**6 < 0.05 < 2 / 2**5
    assert "no variance" in plan.notes[-1]
    assert pd.isna(stats.power(paired(np.zeros(3))).table["replicates"].item())


def test_power_matches_simulation_without_sphericity(study, design):
    random = np.random.default_rng(0)

    def run(frame):
        noise = random.normal(size=len(frame)) * np.where(frame["test"] == "noisy", 3, 1)
        means = (frame["test"] == "seen") * (frame["hidden"] - 20) / 5
        return stats.anova(frame.assign(score=means + noise), **design, resamples=64)

    plan = stats.power(run(study([3000] * 3)))
    frame = study([plan.table.set_index("effect")["replicates"]["hidden:test"]] * 3)
    found = [run(frame).effect(["hidden", "test"])["p_gg"] < 0.05 for _ in range(300)]
    assert np.mean(found) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("options", [{"goal": 80}, {"alpha": 0}, {"size": 0}, {"size": np.nan}])
def test_impossible_settings_are_refused(paired, options):
    with pytest.raises(InputError, match="must be"):
        stats.power(paired(standard(5)), **options)
