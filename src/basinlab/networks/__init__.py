"""Networks as pure Equinox modules, and their files."""

from basinlab.networks.autoassociator import Autoassociator, Layer
from basinlab.networks.base import Network
from basinlab.networks.recurrent import GRU, LSTM, Elman, Leaky, Recurrent, under, unroll
from basinlab.networks.storage import is_saved_network, load, save

__all__ = [
    "GRU",
    "LSTM",
    "Autoassociator",
    "Elman",
    "Layer",
    "Leaky",
    "Network",
    "Recurrent",
    "is_saved_network",
    "load",
    "save",
    "under",
    "unroll",
]
