"""Networks as pure Equinox modules, and their files."""

from basinlab.networks.autoassociator import Autoassociator, Layer
from basinlab.networks.base import Network
from basinlab.networks.baselines import Hopfield, NearestNeighbour
from basinlab.networks.memory import Memory
from basinlab.networks.recurrent import GRU, LSTM, Elman, Leaky, Recurrent, under, unroll
from basinlab.networks.steering import Steered
from basinlab.networks.storage import is_saved_network, load, save

__all__ = [
    "GRU",
    "LSTM",
    "Autoassociator",
    "Elman",
    "Hopfield",
    "Layer",
    "Leaky",
    "Memory",
    "NearestNeighbour",
    "Network",
    "Recurrent",
    "Steered",
    "is_saved_network",
    "load",
    "save",
    "under",
    "unroll",
]
