"""Storing images as the attractors of a network, and recalling them from damaged copies."""

from basinlab.memory.recalling import Recalled, recall
from basinlab.memory.storing import NotStoredWarning, store

__all__ = ["NotStoredWarning", "Recalled", "recall", "store"]
