"""Ensembles against a PyTorch loop and hand-written JAX; and how runs scale.

    python benchmarks/ensembles.py [gru] [lanes] [workers] [many]

The peers get their data ready-made and are timed warm. Ours is `timings.train_s` of a second run,
which includes making the data. The peers' time is projected from a few
networks, each trained for a part of the updates.
"""

import multiprocessing
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w
from measuring import BASINLAB, best_time, chosen_parts, measure

import basinlab as bl

CORES = sorted(os.sched_getaffinity(0))
BITS, STEPS, UNITS, BATCH = 3, 50, 32, 32


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)


def rate_of(work, updates):
    """Updates a second, at best, once warm."""
    work()
    return updates / best_time(work)


def torch_gru(threads):
    import torch

    torch.set_num_threads(threads)
    core, head = torch.nn.GRU(BITS, UNITS), torch.nn.Linear(UNITS, BITS)
    optimiser = torch.optim.Adam([*core.parameters(), *head.parameters()], fused=True)
    data = torch.tensor(noise(30, STEPS, BATCH, BITS))

    def work():
        for batch in data:
            optimiser.zero_grad()
            (0.5 * (head(core(batch)[0]) - batch).square().sum() / BATCH).backward()
            optimiser.step()

    return rate_of(work, len(data))


def jax_rate(loss, weights, data, optimiser):
    """vmap over networks and scan over updates. Arrays start with (networks, ...)."""
    import jax
    import optax

    def train(weights, data):
        def update(carry, batch):
            changes, state = optimiser.update(jax.grad(loss)(carry[0], *batch), carry[1])
            return (optax.apply_updates(carry[0], changes), state), None

        return jax.lax.scan(update, (weights, optimiser.init(weights)), data)[0][0]

    train, (weights, data) = jax.jit(jax.vmap(train)), jax.device_put((weights, data))
    return rate_of(lambda: jax.block_until_ready(train(weights, data)), np.prod(data[0].shape[:2]))


def jax_gru(networks):
    import jax
    import jax.numpy as jnp
    import optax

    def loss(weights, inputs):
        w_in, w_rec, bias, w_out, b_out = weights

        def step(state, drive):
            (dr, dz, dn), (er, ez, en) = jnp.split(drive, 3, -1), jnp.split(state @ w_rec, 3, -1)
            new = jnp.tanh(dn + jax.nn.sigmoid(dr + er) * en)
            state = new + jax.nn.sigmoid(dz + ez) * (state - new)
            return state, state

        states = jax.lax.scan(step, jnp.zeros((BATCH, UNITS)), inputs @ w_in + bias)[1]
        return 0.5 * jnp.square(states @ w_out + b_out - inputs).sum() / BATCH

    shapes = (BITS, 3 * UNITS), (UNITS, 3 * UNITS), (3 * UNITS,), (UNITS, BITS), (BITS,)
    data = (noise(networks, 128 // networks, STEPS, BATCH, BITS),)
    return jax_rate(loss, [noise(networks, *shape) for shape in shapes], data, optax.adam(1e-3))


def jax_elman(hidden):
    import jax
    import jax.numpy as jnp
    import optax

    def loss(weights, inputs, targets):
        def step(state, drive):
            return (jax.nn.sigmoid(drive + state @ weights[1]),) * 2

        states = jax.lax.scan(step, jnp.zeros(hidden), inputs @ weights[0], unroll=12)[1]
        return 0.5 * jnp.square(states @ weights[2] - targets).sum()

    weights = [noise(16, 24, hidden), noise(16, hidden, hidden), noise(16, hidden, 10)]
    updates = 40_000 // hidden
    data = noise(16, updates, 12, 24), noise(16, updates, 12, 10)
    return jax_rate(loss, weights, data, optax.sgd(0.005))


def pinned(peer, core):
    os.sched_setaffinity(0, {core})
    return peer()


def on_every_core(peer, setting):
    with multiprocessing.get_context("spawn").Pool(len(CORES)) as pool:
        return sum(pool.map(partial(pinned, partial(peer, setting)), CORES, chunksize=1))


def our_rate(study):
    for changes in ({"stages.learn.epochs": 1}, {}):
        with tempfile.TemporaryDirectory() as folder:
            summary = bl.run(study, folder, set=changes, progress=False).summary
    return summary["updates"] / summary["timings"]["train_s"]


def study_of(network, task, stage, replicates):
    stages, arms = {"learn": stage}, {"only": ["learn"]}
    return {
        "network": network,
        "task": task,
        "stages": stages,
        "arms": arms,
        "replicates": replicates,
    }


def counting(hidden, epochs, replicates):
    stage = {"epochs": epochs, "batch": 1, "optimiser": {"kind": "sgd", "rate": 0.005}}
    return study_of({"kind": "elman", "hidden": hidden}, {"kind": "counting"}, stage, replicates)


def gru():
    task = {"kind": "flipflop", "bits": BITS, "steps": STEPS}
    ours = our_rate(study_of({"kind": "gru", "hidden": UNITS}, task, {"epochs": 160}, 64))
    loop = max(torch_gru(threads) for threads in {1, len(CORES)})
    by_hand = max(on_every_core(jax_gru, networks) for networks in (1, 8))
    print(f"64 GRUs: {ours:,.0f} updates/s")
    print(f"  {ours / loop:.1f}x a PyTorch loop ({loop:,.0f}/s)")
    print(f"  {ours / by_hand:.2f}x JAX with a process per core ({by_hand:,.0f}/s)")


def lanes():
    for hidden in (8, 16, 32, 64):
        ours = our_rate(counting(hidden, 100_000 // hidden, 16 * len(CORES)))
        by_hand = on_every_core(jax_elman, hidden)
        print(
            f"{hidden} units: {ours:,.0f} updates/s, {ours / by_hand:.1f}x JAX ({by_hand:,.0f}/s)"
        )


def command(study, *options):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "study.toml")).write_text(tomli_w.dumps(study))
        return measure(*BASINLAB, "run", file, "--out", Path(folder, "out"), *options)


def workers():
    one, two = (command(counting(20, 12_000, 192), "--workers", count) for count in (1, 2))
    print(
        f"one worker {one.seconds:.1f} s, two {two.seconds:.1f} s: {one.seconds / two.seconds:.2f}x"
    )


def many():
    whole = command(counting(20, 46, 10_000))
    print(f"10,000 networks: {whole.seconds:.0f} s, {whole.megabytes:,.0f} MB")


if __name__ == "__main__":
    for part in chosen_parts(gru, lanes, workers, many):
        part()
