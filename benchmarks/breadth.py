"""Every public function and command, cold and warm, at a small size and at ten times the usual.

    python benchmarks/breadth.py [NAME...]

For a function, cold is its first call in a new process, with its imports, and warm is its second.
For a command, cold is a run with an empty cache of JAX programs, and warm is the next run; warm is
skipped where cold takes over half a minute. Peers are what a user would otherwise write or call;
stronger, tuned ones are in the other scripts.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from measuring import BASINLAB, measure

SLOW_SECONDS = 30


def random_rnn(starts, units=32):
    import numpy as np

    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(units, units)) / units**0.5
    return (mixing + mixing.T).astype("f4") / 2 + np.eye(units, dtype="f4"), rng.normal(
        size=(starts, units)
    )


def jax_step(weights):
    import jax.numpy as jnp

    return lambda x: jnp.tanh(weights @ x)


def numpy_settle(weights, states):
    """Iterates until nothing moves. It finds no cycles, stability or distinct attractors."""
    import numpy as np

    for _ in range(10_000):
        states, before = np.tanh(states @ weights.T), states
        if np.abs(states - before).max() < 1e-6:
            break


def scores(subjects):
    import numpy as np
    import pandas as pd

    index = pd.MultiIndex.from_product(
        [range(subjects), [*"ab"], [*"xyz"]], names=["id", "arm", "test"]
    )
    frame = index.to_frame(index=False).assign(group=lambda rows: rows["id"] % 3)
    return frame.assign(y=np.random.default_rng(0).normal(size=len(frame)) + (frame["arm"] == "a"))


def digits(count):
    from basinlab.data.images import load_images

    return load_images("digits").pixels[:count]


# Each case prepares its input, and returns the call to time and its peer, if it has one.


def attractors(bl, size):
    weights, starts = random_rnn(size)
    return lambda: bl.attractors(jax_step(weights), starts), lambda: numpy_settle(weights, starts)


def fixed_points(bl, size):
    weights, starts = random_rnn(size)

    def peer():
        import numpy as np
        from scipy.optimize import root

        def residual(x):
            y = np.tanh(weights @ x)
            return y - x, (1 - y * y)[:, None] * weights - np.eye(len(x))

        return [root(residual, start, jac=True) for start in starts]

    return lambda: bl.fixed_points(jax_step(weights), starts), peer


def from_numpy(bl, size):
    import numpy as np

    weights, starts = random_rnn(size)
    return lambda: bl.attractors(bl.from_numpy(lambda x: np.tanh(weights @ x)), starts), None


def from_torch(bl, size):
    import torch

    torch.manual_seed(0)
    model, starts = torch.nn.GRU(3, 32), random_rnn(size)[1]
    return lambda: bl.fixed_points(bl.from_torch(model), starts), None


def basins(bl, size):
    import numpy as np

    weights, side = np.array([[2, 0.4], [-0.3, 1.8]]), int(size**0.5)
    grid = np.dstack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2)).reshape(-1, 2)
    ours = lambda: bl.basins(jax_step(weights), (-1, 1), (-1, 1), resolution=side)  # noqa: E731
    return ours, lambda: numpy_settle(weights, grid)


def equilibrium_curves(bl, size):
    step = jax_step(random_rnn(1, 2)[0])
    return lambda: bl.equilibrium_curves(step, (-1, 1), resolution=int(size**0.5)), None


def sweep(bl, size):
    import jax.numpy as jnp
    import numpy as np

    values = np.linspace(-1, 1, size)
    return lambda: bl.sweep(lambda x, b: jnp.tanh(2 * x + b), [[-1.0], [1.0]], values), None


def orbit(bl, size):
    weights, starts = random_rnn(1)
    return lambda: bl.starts_from(bl.orbit(jax_step(weights), starts[0], size)), None


def anova(bl, size):
    frame = scores(size)
    return lambda: bl.anova(frame, "y", "id", ["arm", "test"], ["group"]), None


def power(bl, size):
    fitted = bl.anova(scores(size), "y", "id", ["arm", "test"], ["group"])
    return lambda: bl.power(fitted), None


def store(bl, size):
    images = digits(size)
    return lambda: bl.store(images), None


def recall(bl, size):
    images = digits(20)
    network, starts = bl.store(images, updates=100), images.repeat(size // 20, 0)
    return lambda: bl.recall(network, starts), None


def run(bl, size):
    changes = {"replicates": size, "stages.count.epochs": 200}
    return lambda: bl.run("counting", tempfile.mkdtemp(dir="."), set=changes, progress=False), None


def load(bl, size):
    folder = run(bl, size)[0]().path
    return lambda: (bl.load(folder).results, bl.load(folder).network("direct", hidden=20)), None


FUNCTIONS = {
    attractors: ("starts", 100, 10_000),
    fixed_points: ("starts", 100, 10_000),
    from_numpy: ("starts", 100, 10_000),
    from_torch: ("starts", 100, 10_000),
    basins: ("points", 2_500, 2_500_000),
    equilibrium_curves: ("points", 2_500, 1_600_000),
    sweep: ("values", 11, 500),
    orbit: ("steps", 100, 100_000),
    anova: ("subjects", 12, 1_000),
    power: ("subjects", 12, 1_000),
    store: ("digits", 10, 1_000),
    recall: ("images", 20, 2_000),
    run: ("replicates", 3, 300),
    load: ("replicates", 3, 300),
}


def time_function(name, size):
    """Runs in a process of its own."""
    import basinlab as bl

    def seconds(call):
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    ours, peer = globals()[name](bl, size)
    cold = seconds(ours)
    print(
        json.dumps([cold, seconds(ours) if cold < SLOW_SECONDS else None, peer and seconds(peer)])
    )


def commands(scale):
    """(name, size, arguments); {} stands for the number of the repetition."""
    import numpy as np
    import safetensors.numpy

    starts, subjects, images, replicates = ((100, 12, 10, 3), (10_000, 1_000, 1_000, 300))[scale]
    weights = {"weight_hh_l0": random_rnn(1)[0], "weight_ih_l0": np.zeros((32, 1), "f4")}
    safetensors.numpy.save_file(weights, "rnn.safetensors")
    scores(subjects).to_csv("scores.csv", index=False)
    np.save("digits.npy", digits(images))
    study = f"counting --set replicates={replicates} --set stages.count.epochs=200"
    design = "--dv y --subject id --within arm --within test --between group"
    simple = [("--help", "", "--help"), ("list", "", "list"), ("new", "", "new mine{}")]
    return simple * (not scale) + [
        ("run --dry-run", f"{replicates} replicates", f"run {study} --dry-run"),
        ("run", f"{replicates} replicates", f"run {study} --out run{{}}"),
        ("report", f"{replicates} replicates", "report run0"),
        ("power", f"{replicates} replicates", "power run0 --plot power{}.png"),
        ("anova", f"{subjects:,} subjects", f"anova scores.csv {design}"),
        ("attractors", f"{starts:,} starts", f"attractors rnn.safetensors --count {starts}"),
        ("fixed-points", f"{starts:,} starts", f"fixed-points rnn.safetensors --count {starts}"),
        ("store", f"{images:,} digits", "store digits.npy --out memory{}.safetensors"),
        ("recall", f"{images:,} digits", "recall memory0.safetensors digits.npy --out recalled{}"),
    ]


def row(name, size, times, megabytes):
    cells = ["" if seconds is None else f"{seconds:.3g}" for seconds in times]
    print(f"| `{name}` | {size} | {' | '.join(cells)} | {megabytes:,.0f} |", flush=True)


def main(wanted):
    script = Path(__file__).resolve()
    print("| | size | cold (s) | warm (s) | peer (s) | peak (MB) |\n|---|---|---|---|---|---|")
    for scale in (0, 1):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            for case, (unit, *sizes) in FUNCTIONS.items():
                if not wanted or case.__name__ in wanted:
                    found = measure(sys.executable, script, "--time", case.__name__, sizes[scale])
                    times = json.loads(found.output.splitlines()[-1])
                    row(f"bl.{case.__name__}", f"{sizes[scale]:,} {unit}", times, found.megabytes)
            for name, size, arguments in (
                commands(scale) if not wanted or "commands" in wanted else ()
            ):
                environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)}
                runs = [measure(*BASINLAB, *arguments.format(0).split(), env=environment)]
                if runs[0].seconds < SLOW_SECONDS:
                    runs.append(measure(*BASINLAB, *arguments.format(1).split(), env=environment))
                times = [*(one.seconds for one in runs), None, None][:3]
                row(f"basinlab {name}", size, times, max(one.megabytes for one in runs))
            os.chdir(script.parent)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        time_function(sys.argv[2], int(sys.argv[3]))
    else:
        main(sys.argv[1:])
