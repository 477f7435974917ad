from .errors import InputError as InputError

__version__: str
from .dynamics import attractors as attractors
from .dynamics import fixed_points as fixed_points
from .dynamics import from_numpy as from_numpy
from .dynamics import from_torch as from_torch
from .dynamics import orbit as orbit
from .stats import anova as anova
from .stats import power as power
