"""Fixed points of four flip-flop networks, against BrainPy's SlowPointFinder and NeuralRNN.

    python benchmarks/fixed_points.py tune NETWORK...   # picks each peer's rate and run length
    python benchmarks/fixed_points.py time NETWORK...

A network is rnn16, gru64 (both from ../shared/data), lstm32 or rnn256 (trained here). Set
PEER_PYTHON to a Python with brainpy and neuralrnn. Every finder gets the same 1,024 starts, and a
point counts if its residual, recomputed in float64, is under 1e-5.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = Path(tempfile.gettempdir()) / "basinlab-fixed-points"
OWN = {"lstm32": ("LSTM", 32), "rnn256": ("RNN", 256)}
RATES = (0.05, 0.2, 0.5)
LENGTHS = (250, 500, 1000, 2000, 4000)
PEERS = ("brainpy_adam", "neuralrnn")


def stem_of(network):
    if network not in OWN:
        return HERE.parents[1] / "shared" / "data" / "flipflop" / network
    if not (FOLDER / f"{network}.starts.npy").exists():
        import flipflop

        flipflop.train(*OWN[network], FOLDER / network)
    return FOLDER / network


def trials(finder, network, options):
    """Runs them in one new process; the first pays for imports and compiling."""
    python = (
        sys.executable if finder == "basinlab" else os.environ.get("PEER_PYTHON", sys.executable)
    )
    words = [python, HERE / "fixed_point_finders.py", finder, stem_of(network), json.dumps(options)]
    output = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def tune(network):
    """The shortest run that verifies as many points as basinlab, or else the one with the most."""
    goal = trials("basinlab", network, [{}])[0]["verified"]
    chosen = {}
    for peer in PEERS:
        tried, rates = [], RATES
        for length in LENGTHS:
            results = trials(peer, network, [{"rate": r, "iterations": length} for r in rates])
            tried += results
            best = max(results, key=lambda result: result["verified"])
            if best["verified"] >= goal:
                break
            if length >= 1000:  # longer runs go on with the best rate alone
                rates = [best["options"]["rate"] if best["verified"] else RATES[1]]
        most = max(result["verified"] for result in tried)
        chosen[peer] = (
            next(r for r in tried if r["verified"] == most)["options"] if most else best["options"]
        )
        print(network, peer, [(*r["options"].values(), r["verified"]) for r in tried], flush=True)
    (FOLDER / f"{network}.json").write_text(json.dumps(chosen))


def time(network):
    tuned = json.loads((FOLDER / f"{network}.json").read_text())
    for finder, options in [("basinlab", {}), ("basinlab", {"eigenvalues": True}), *tuned.items()]:
        if options.get("iterations", 0) < 1000:
            runs = trials(finder, network, [options] * 3)
            cold, warm = runs[0]["seconds"], min(run["seconds"] for run in runs[1:])
        else:  # too long to run twice, so a token run pays for the imports
            runs = trials(finder, network, [options | {"iterations": 2}, options])
            cold, warm = runs[0]["seconds"] + runs[1]["seconds"], runs[1]["seconds"]
        times = f"{cold:.2f} s cold, {warm:.3f} s warm"
        print(f"{network} {finder} {options}: {runs[-1]['verified']} points, {times}", flush=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[2:]:
        {"tune": tune, "time": time}[sys.argv[1]](name)
