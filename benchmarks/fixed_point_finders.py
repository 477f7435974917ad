"""Runs one fixed-point finder on one network, in a process of its own. See fixed_points.py."""

import json
import sys
import time

BEGAN = time.perf_counter()

import numpy as np  # noqa: E402
from safetensors.numpy import load_file  # noqa: E402


def cell(weights, xp):
    """The network under zero input, written apart from basinlab, for NumPy, JAX or PyTorch."""
    recurrent, bias, drive = (weights[f"{name}_l0"] for name in ("weight_hh", "bias_hh", "bias_ih"))
    units = recurrent.shape[1]
    sigmoid = getattr(xp, "sigmoid", lambda x: 1 / (1 + xp.exp(-x)))

    def gate(values, index):
        return values[..., index * units : (index + 1) * units]

    def rnn(h):
        return xp.tanh(h @ recurrent.T + bias + drive)

    def gru(h):
        echo = h @ recurrent.T + bias
        reset, update = (sigmoid(gate(echo, i) + gate(drive, i)) for i in range(2))
        candidate = xp.tanh(gate(drive, 2) + reset * gate(echo, 2))
        return candidate + update * (h - candidate)

    def lstm(state):
        total = gate(state, 0) @ recurrent.T + bias + drive
        c = sigmoid(gate(total, 1)) * gate(state, 1)
        c = c + sigmoid(gate(total, 0)) * xp.tanh(gate(total, 2))
        return xp.concatenate([sigmoid(gate(total, 3)) * xp.tanh(c), c], -1)

    return {1: rnn, 3: gru, 4: lstm}[len(recurrent) // units]


def basinlab(weights, starts):
    from basinlab.dynamics import fixed_points, from_state_dict

    step = from_state_dict(weights)

    def find(eigenvalues=False):
        found = fixed_points(step, starts)
        if eigenvalues:
            assert len(found.eigenvalues) == len(found.points)
        return found.points

    return find


def brainpy_adam(weights, starts):
    import brainpy
    import jax.numpy as jnp

    step = cell({name: jnp.asarray(value) for name, value in weights.items()}, jnp)
    finder = brainpy.analysis.SlowPointFinder(step, f_type="discrete", verbose=False)

    def find(rate, iterations):
        # A rate that decays a hundredfold over the run ends closer than a constant one.
        schedule = brainpy.optim.ExponentialDecayLR(rate, 1, 0.01 ** (1 / iterations))
        finder.find_fps_with_gd_method(
            brainpy.math.asarray(starts),
            tolerance=0,
            num_batch=iterations,
            num_opt=iterations,
            optimizer=brainpy.optim.Adam(schedule),
        )
        return np.asarray(finder.fixed_points)

    return find


def neuralrnn(weights, starts):
    from types import SimpleNamespace

    import torch
    from neuralrnn.analysis.fixed_points import NumericFixedPointFinder

    step = cell({name: torch.tensor(value) for name, value in weights.items()}, torch)

    class Model(torch.nn.Module):
        config = SimpleNamespace(latent_dim=starts.shape[1])

        def __init__(self):
            super().__init__()
            self.device_marker = torch.nn.Parameter(torch.zeros(1))

        def recurrence(self, input, state):
            return step(state)

        def jacobian(self, state, inputs=None):
            return torch.func.jacrev(step)(state)

    def find(rate, iterations):
        finder = NumericFixedPointFinder(n_iters=iterations, lr=rate, speed_tol=2e-5)
        return finder.find(Model(), init_states=torch.tensor(starts)).coords()

    return find


def verified(weights, points, tolerance=1e-5):
    """How many distinct points have a float64 residual under the tolerance."""
    step = cell({name: value.astype(np.float64) for name, value in weights.items()}, np)
    points = np.asarray(points, np.float64)
    kept = []
    for point in points[np.linalg.norm(step(points) - points, axis=1) < tolerance]:
        if all(np.linalg.norm(point - other) > 0.01 for other in kept):
            kept.append(point)
    return len(kept)


if __name__ == "__main__":
    name, stem, trials = sys.argv[1:]
    weights = load_file(f"{stem}.safetensors")
    find = globals()[name](weights, np.load(f"{stem}.starts.npy").astype(np.float32))
    for options in json.loads(trials):
        points = find(**options)
        seconds = time.perf_counter() - BEGAN  # the first trial's includes imports and compiling
        result = {"options": options, "seconds": seconds, "verified": verified(weights, points)}
        print(json.dumps(result), flush=True)
        BEGAN = time.perf_counter()
