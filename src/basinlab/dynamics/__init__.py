"""Attractors, fixed points, basins and bifurcations of any map from a state to the next."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
