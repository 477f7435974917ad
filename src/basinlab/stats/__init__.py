"""A tidy table to ANOVA, contrasts and power."""

from basinlab.stats.analysis import Anova, anova
from basinlab.stats.followup import Contrast, holm
from basinlab.stats.formats import render
from basinlab.stats.planning import Power, power
from basinlab.stats.wide import from_wide

__all__ = ["Anova", "Contrast", "Power", "anova", "from_wide", "holm", "power", "render"]
