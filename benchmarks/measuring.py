"""Times whole commands, with the memory of all their processes."""

import contextlib
import subprocess
import sys
import time
from typing import NamedTuple

import psutil

BASINLAB = [sys.executable, "-m", "basinlab"]


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # peak of the summed resident sets, which counts shared libraries repeatedly
    output: str


def measure(*words, **options):
    began = time.perf_counter()
    process = psutil.Popen(
        list(map(str, words)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    peak, pause = 0, 0.02
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        try:
            output, _ = process.communicate(timeout=pause)
            break
        except subprocess.TimeoutExpired:
            pause = min(pause * 1.2, 0.25)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{output}")
    return Measured(time.perf_counter() - began, peak / 1e6, output)
