from itertools import product

import numpy as np
import pandas as pd
import pytest

from basinlab import stats


@pytest.fixture(scope="session")
def study():
    """Makes a table of arm x test x hidden, in which replicates restart in each group."""

    def make(sizes=(8, 10, 7), seed=0):
        random = np.random.default_rng(seed)
        subjects = [(15 + 5 * g, i + 1) for g, size in enumerate(sizes) for i in range(size)]
        cells = product(subjects, ["new", "old"], ["seen", "unseen", "noisy"])
        rows = [(*subject, arm, test) for subject, arm, test in cells]
        frame = pd.DataFrame(rows, columns=["hidden", "replicate", "arm", "test"])
        noise = random.normal(size=len(frame)) + random.normal(size=len(subjects)).repeat(6)
        return frame.assign(score=(noise + 2 * (frame["arm"] == "new")).round(3))

    return make


@pytest.fixture(scope="session")
def design():
    return {"dv": "score", "subject": "replicate", "within": ["arm", "test"], "between": ["hidden"]}


@pytest.fixture(scope="session")
def paired():
    """Analyses two arms, of which the new one is ahead by each subject's gain."""

    def analyse(gains):
        base = np.arange(len(gains)) / len(gains)
        wide = pd.DataFrame({"id": range(len(gains)), "y_new": base + gains, "y_old": base})
        return stats.anova(stats.from_wide(wide, "y", "id", "arm"), "y", "id", "arm")

    return analyse
