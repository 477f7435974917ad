"""False positives, interval coverage and power of `basinlab.stats`, by simulation.

    python benchmarks/anova_calibration.py [--runs 1000]

Every scenario has two within factors (2 x 4) and one between. No effect is real, except that
"other effects" has large ones in the terms that are not counted.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from basinlab import stats

ALPHA = 0.05
DESIGN = {"dv": "y", "subject": "id", "within": ["a", "b"], "between": ["g"]}


def layout(sizes):
    subjects = [(g, i) for g, size in enumerate(sizes) for i in range(size)]
    rows = [(g, i, a, b) for (g, i), a, b in product(subjects, range(2), range(4))]
    return pd.DataFrame(rows, columns=["g", "id", "a", "b"])


def normal(random, frame):
    return random.normal(size=len(frame)) + random.normal(size=len(frame) // 8).repeat(8)


def not_spherical(random, frame):
    return normal(random, frame) + random.normal(size=len(frame)) * 5 * (frame["b"] == 0)


def ceiling(random, frame):
    return np.minimum(np.round(49 + 4 * normal(random, frame)), 50)


def all_or_none(random, frame):
    return 1.0 * (normal(random, frame) > -1.2)


def skewed(random, frame):
    return np.exp(normal(random, frame))


def unequal_variances(random, frame):
    return normal(random, frame) * np.where(frame["g"] == 0, 4, 1)


def mildly_unequal(random, frame):
    return normal(random, frame) * np.where(frame["g"] == 0, 2, 1)


def other_effects(random, frame):
    return normal(random, frame) + 5 * frame["g"] + 3 * (frame["g"] - 1) * (frame["a"] - 0.5)


SCENARIOS = [
    (normal, (10, 14, 7)),
    (normal, (3, 3, 3)),
    (not_spherical, (10, 14, 7)),
    (ceiling, (10, 14, 7)),
    (ceiling, (2, 2, 2)),
    (all_or_none, (16, 16, 16)),
    (skewed, (10, 14, 7)),
    (unequal_variances, (8, 20, 20)),
    (mildly_unequal, (6, 18, 18)),
    (other_effects, (10, 14, 7)),
]


def false_positives(runs):
    print("Rejections at 0.05: mean over effects (worst effect); coverage of 95% bootstrap")
    for draw, sizes in SCENARIOS:
        random, frame = np.random.default_rng(0), layout(sizes)
        tables = pd.concat(
            stats.anova(frame.assign(y=draw(random, frame)), **DESIGN, resamples=512, seed=i).table
            for i in range(runs)
        )
        if draw is other_effects:
            tables = tables[~tables["effect"].isin(["g", "g:a"])]
        tests = tables.set_index("effect")[["p", "p_gg", "p_permutation", "p_trusted"]]
        rates = (tests <= ALPHA).groupby("effect").mean()
        single = tables[tables["effect"] == "a"]
        coverage = ((single["bootstrap_low"] <= 0) & (single["bootstrap_high"] >= 0)).mean()
        cells = [f"{name} {rate.mean():.3f} ({rate.max():.3f})" for name, rate in rates.items()]
        print(f"{draw.__name__:18}{sizes!s:14}", *cells, f"coverage {coverage:.3f}", sep="  ")


def power(runs):
    print("Power at the replicates that a large pilot asks for, to reach 0.8")
    for draw, scale in [(normal, 1), (not_spherical, 2)]:

        def sample(random, frame, draw=draw, scale=scale):
            means = 0.3 * frame["a"] + 0.12 * frame["b"] * frame["g"] + 0.2 * frame["g"]
            return frame.assign(y=draw(random, frame) + scale * means)

        random = np.random.default_rng(0)
        plan = stats.power(stats.anova(sample(random, layout([20_000] * 3)), **DESIGN))
        for effect in ["g", "a", "b", "g:b"]:
            count = plan.table.set_index("effect")["replicates"][effect]
            frame = layout([count] * 3)
            results = (
                stats.anova(sample(random, frame), **DESIGN, resamples=64) for _ in range(runs)
            )
            found = np.mean([r.effect(effect.split(":"))["p_gg"] < ALPHA for r in results])
            print(
                f"{draw.__name__:18}{effect:5}{count:4} replicates  "
                f"predicted {plan.curve(effect, count):.3f}  simulated {found:.3f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    false_positives(runs)
    power(runs)
