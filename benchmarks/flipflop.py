"""Trains PyTorch networks on the 3-bit flip-flop, as subjects for the fixed-point benchmark."""

import numpy as np
import torch
from safetensors.torch import save_file


def pulses(random, sequences=64, steps=40):
    """Inputs of +-1 pulses, and as targets the sign of each channel's latest pulse."""
    inputs = random.choice([-1, 0, 1], (steps, sequences, 3), p=[0.05, 0.9, 0.05])
    inputs[0] = random.choice([-1, 1], (sequences, 3))
    targets = inputs.copy()
    for step in range(1, steps):
        targets[step] = np.where(inputs[step], inputs[step], targets[step - 1])
    return torch.tensor(inputs).float(), torch.tensor(targets).float()


def train(kind, units, stem, updates=600):
    """Writes STEM.safetensors, and 1,024 noisy recorded states in STEM.starts.npy."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    network, readout = getattr(torch.nn, kind)(3, units), torch.nn.Linear(units, 3)
    rate = 1e-2 if kind == "LSTM" else 2e-3
    optimiser = torch.optim.Adam([*network.parameters(), *readout.parameters()], rate)
    for _ in range(updates):
        inputs, targets = pulses(random)
        loss = (readout(network(inputs)[0]) - targets).square().mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
    state, visited = None, []
    with torch.no_grad():
        for input in pulses(random)[0]:
            state = network(input[None], state)[1]
            visited.append(torch.cat(state, -1)[0] if kind == "LSTM" else state[0])
    states = torch.cat(visited).numpy()
    starts = states[random.choice(len(states), 1024, replace=False)]
    starts += 0.5 * random.normal(size=starts.shape)
    save_file(network.state_dict(), f"{stem}.safetensors")
    np.save(f"{stem}.starts.npy", starts)
