"""The counting study against hand-written JAX: speed of training and of the command, and memory.

    python benchmarks/counting.py BASELINE [--large]

BASELINE is a script that prints its microseconds per update over all cores.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measuring import BASINLAB, measure

parser = argparse.ArgumentParser()
parser.add_argument("baseline")
parser.add_argument("--large", action="store_true", help="also run ten times the replicates")
arguments = parser.parse_args()


def run_counting(*options):
    with tempfile.TemporaryDirectory() as folder:
        whole = measure(*BASINLAB, "run", "counting", "--out", folder, *options)
        return whole, json.loads(Path(folder, "summary.json").read_bytes())


def baseline_microseconds():
    return float(measure(sys.executable, arguments.baseline).output.split()[-1])


run_counting("--set", "replicates=16", "--set", "stages.count.epochs=1")  # fills the caches
before = baseline_microseconds()
whole, summary = run_counting()
baseline = summary["updates"] * min(before, baseline_microseconds()) / 1e6
training = summary["timings"]["train_s"]
print(f"baseline, updates alone  {baseline:6.1f} s")
print(f"training with its data   {training:6.1f} s  {baseline / training:.1f}x as fast")
print(
    f"whole command            {whole.seconds:6.1f} s  {whole.seconds / baseline:.2f} of baseline"
)
print(f"memory                   {whole.megabytes:6.0f} MB")
if arguments.large:
    whole, summary = run_counting("--set", "replicates=300")
    print(f"300 replicates           {whole.seconds:6.1f} s  {whole.megabytes:.0f} MB")
