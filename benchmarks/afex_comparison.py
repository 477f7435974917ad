"""Compare `basinlab.anova` with R's afex and emmeans on seeded random designs.

    python benchmarks/afex_comparison.py [--designs 200] [--keep FOLDER]

Needs Rscript with both packages (Debian: r-cran-afex, r-cran-emmeans). Exits 1 on a mismatch.
The tables in tests/stats/afex are some of those that --keep leaves, with R's answers.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
compare = runpy.run_path(str(HERE.parent / "tests" / "stats" / "test_afex.py"))["compare"]


def random_table(seed):
    """Up to three factors of each kind, unequal groups, no sphericity, and untidy rows."""
    random = np.random.default_rng(seed)
    shapes = [shape for shape in product(range(4), repeat=2) if 0 < sum(shape) <= 5]
    within, between = (
        {
            f"{side}{i}": [f"{side}{i}_{level}" for level in range(random.integers(2, most + 1))]
            for i in range(count)
        }
        for side, count in zip("wb", shapes[seed % len(shapes)], strict=True)
        for most in [6 - count]
    )
    cells = list(product(*within.values()))
    mixing = random.normal(size=(len(cells), len(cells))) * random.uniform(0.3, 2, len(cells))
    profile = random.normal(size=len(cells))
    rows = []
    for g, group in enumerate(product(*between.values())):
        mean = profile + random.normal(size=len(cells)) * 0.5 + 50
        for i in range(random.integers(3, 8) if between else random.integers(5, 30)):
            scores = (mean + random.normal() + mixing @ random.normal(size=len(cells))).round(3)
            rows += [(f"s{g}_{i}", *c, *group, y) for c, y in zip(cells, scores, strict=True)]
    table = pd.DataFrame(rows, columns=["id", *within, *between, "y"])
    if seed % 3 == 0:
        repeats = table.sample(3, random_state=seed)
        table = pd.concat([table, repeats.assign(y=(repeats["y"] + 1).round(3))])
    if seed % 5 == 0 and within:
        table = table.drop(index=0)
    return table.sample(frac=1, random_state=seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=200)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        paths = [folder / f"{seed:03}.table.csv" for seed in range(arguments.designs)]
        for seed, path in enumerate(paths):
            random_table(seed).to_csv(path, index=False)
        subprocess.run(["Rscript", HERE / "afex.R", folder], check=True)
        results = pd.concat(map(compare, paths))
    summary = results.groupby(["kind", "quantity"]).agg(
        values=("error", "size"), worst=("error", "max"), allowed=("allowed", "first")
    )
    print(f"Relative differences over {len(paths)} designs\n{summary.to_string()}")
    failures = results[~(results["error"] <= results["allowed"])]
    if len(failures):
        sys.exit(f"Mismatches:\n{failures.to_string()}")


if __name__ == "__main__":
    main()
