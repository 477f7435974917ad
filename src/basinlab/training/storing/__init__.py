"""Training a network whose attractors are given images."""

from basinlab.training.storing.method import TOLERANCE, Stored, Storing

__all__ = ["TOLERANCE", "Stored", "Storing"]
