"""Speed and memory of `basinlab.anova`, beside afex and pingouin in the same run.

    python benchmarks/anova.py [afex] [pingouin] [scaling] [command] [study]

afex needs Rscript, and pingouin must be importable. Our times include the permutation tests and
bootstrap intervals, which neither peer computes. Each time is the best of several.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import BASINLAB, best_time, chosen_parts, traced_megabytes

import basinlab as bl

# The factors are made factors, and the model run once, before the clock starts.
AFEX = """
suppressMessages(library(afex))
data <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
fit <- function() suppressMessages(suppressWarnings(aov_ez(
  "id", "y", data, within = grep("^w", names(data), value = TRUE), between = "b0",
  include_aov = FALSE)))
invisible(fit())
cat(min(replicate(3, system.time(fit())[["elapsed"]])))
"""


def table(subjects, within=(), between=()):
    """Text labels throughout, as a CSV file gives them."""
    random = np.random.default_rng(0)
    person, *cells = np.indices((subjects, *within)).reshape(len(within) + 1, -1)
    groups = np.unravel_index(person % np.prod(between), between) if between else []
    codes = {"id": person} | {f"w{i}": level for i, level in enumerate(cells)}
    codes |= {f"b{i}": level for i, level in enumerate(groups)}
    frame = pd.DataFrame({name: [f"{name}_{c}" for c in code] for name, code in codes.items()})
    return frame.assign(y=random.normal(size=len(frame)) + random.normal(size=subjects)[person])


def analyse(frame):
    within, between = ([name for name in frame if name[0] == side] for side in "wb")
    return bl.anova(frame, dv="y", subject="id", within=within, between=between)


def ours(frame, repeats):
    return best_time(lambda: analyse(frame).table, repeats)


def report(name, frame, peer):
    mine = ours(frame, 15)
    print(f"{name:30}{len(frame):9,} rows {mine * 1e3:8.1f} ms, peer {peer * 1e3:8.1f} ms", end="")
    print(f" {peer / mine:6.1f}x")


def afex(folder):
    for subjects, within in [(25_000, (2, 2)), (10_000, (2, 5)), (6_667, (3, 5)), (2_000, (5, 10))]:
        table(subjects, within, (3,)).to_csv(folder / "afex.csv", index=False)
        peer = float(subprocess.check_output(["Rscript", "-e", AFEX, folder / "afex.csv"]))
        report(f"afex {within} x (3,)", pd.read_csv(folder / "afex.csv"), peer)
        report("  a string object per cell", table(subjects, within, (3,)), peer)


def pingouin(folder):
    import pingouin as pg

    paired = {"dv": "y", "subject": "id"}
    designs = [
        ((), (3,), partial(pg.anova, dv="y", between="b0")),
        ((), (2, 3), partial(pg.anova, dv="y", between=["b0", "b1"], ss_type=3)),
        ((2,), (), partial(pg.rm_anova, within="w0", **paired)),
        ((4,), (), partial(pg.rm_anova, within="w0", correction=True, **paired)),
        ((2, 4), (), partial(pg.rm_anova, within=["w0", "w1"], **paired)),
        ((4,), (3,), partial(pg.mixed_anova, within="w0", between="b0", correction=True, **paired)),
    ]
    for within, between, peer in designs:
        for subjects in (30, 120, 1_020, 25_020):
            table(subjects, within, between).to_csv(folder / "pingouin.csv", index=False)
            frame = pd.read_csv(folder / "pingouin.csv")
            report(f"pingouin {within} x {between}", frame, best_time(partial(peer, data=frame), 5))


def run_command(path, repeats):
    design = ["--dv=y", "--subject=id", "--within=w0", "--within=w1", "--between=b0"]
    words = [*BASINLAB, "anova", path, *design]
    return best_time(partial(subprocess.run, words, check=True, capture_output=True), repeats)


def scaling(folder):
    for subjects in (1_000, 10_000, 100_000):
        table(subjects, (2, 5), (3,)).to_csv(folder / "large.csv", index=False)
        frame = pd.read_csv(folder / "large.csv")
        seconds = ours(frame, 3)
        peak = traced_megabytes(partial(analyse, frame))
        whole = run_command(folder / "large.csv", 1)
        print(f"{len(frame):9,} rows {seconds * 1e3:7.1f} ms {peak:6.1f} MB", end="")
        print(f", as a command {whole:.2f} s")


def command(folder):
    frame = table(87, (2, 2), (3,))
    frame.to_csv(folder / "small.csv", index=False)
    frame.to_excel(folder / "small.xlsx", index=False)
    for name in ("small.csv", "small.xlsx"):
        print(f"basinlab anova {name}: {run_command(folder / name, 3):.2f} s")


def study(folder):
    def whole(frame):
        result = analyse(frame)
        for level in result.levels["w1"]:
            result.contrast({"w0": {"w0_0": 1, "w0_1": -1}}, where={"w1": level})
        return result.table, result.means(["w0", "w1", "b0"]), result.pairwise(["w0", "w1"])

    for subjects, between in [(87, (3,)), (2_400, (2, 3, 5, 5)), (10_000, (2, 3, 5, 5))]:
        seconds = best_time(partial(whole, table(subjects, (2, 2), between)), 2)
        print(f"table, means and 8 contrasts: {subjects} subjects in {between}: {seconds:.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in chosen_parts(afex, pingouin, scaling, command, study):
            part(Path(scratch))
