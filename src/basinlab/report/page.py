"""The parts of any report: figures as SVG, and one HTML file that needs no network."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from basinlab.common.plotting import COLOURS

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": 9.5,
    "image.interpolation": "none",
    "legend.frameon": False,
    "savefig.dpi": 200,  # of heat maps and clouds of points
    "svg.fonttype": "none",  # text stays text, which any script needs and editors can change
    "svg.hashsalt": "basinlab",  # the same figure gives the same file
}
_RIGHT_TO_LEFT = r"[\u0590-\u08ff]"  # Hebrew, Arabic and their kin
_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("basinlab.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters["unbroken"] = partial(re.sub, r" ([=<]) ", "\N{NBSP}\\1\N{NBSP}")  # as in p < .001


@contextmanager
def figure_style() -> Iterator[None]:
    """Make and save figures inside this. The user's own Matplotlib settings are left alone."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # The browser supplies the glyphs; Matplotlib only measures them.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(width: float = 4.2, height: float = 3.1) -> Figure:
    return Figure((width, height), layout="constrained")


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure
    data: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def svg(self) -> bytes:
        file = io.BytesIO()
        # Left to `savefig`, the layout would cost a further, unseen drawing of the whole figure.
        ConstrainedLayoutEngine().execute(self.figure)
        self.figure.set_layout_engine(None)
        self.figure.savefig(file, format="svg", metadata={"Date": None, "Creator": "basinlab"})
        return file.getvalue()

    @property
    def uri(self) -> str:
        return data_uri("image/svg+xml", self.svg)

    @property
    def wide(self) -> bool:
        return self.figure.get_figwidth() > 5


@dataclass(frozen=True)
class Widget:
    """Something that the reader can steer. `kind` names its function in widgets.js."""

    kind: str
    title: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Section:
    title: str
    pictures: list[Picture]
    widgets: list[Widget] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def render(template: str, **context: Any) -> str:
    return _PAGES.get_template(template).render(**context)


def isolated(page: str, names: Iterable[str]) -> str:
    """Keeps names written from right to left from turning round the numbers beside them."""
    turning = {
        str(_PAGES.filters["escape"](name)) for name in names if re.search(_RIGHT_TO_LEFT, name)
    }
    if not turning:
        return page
    # Within a sentence of the same script, a name needs no help.
    choices = "|".join(map(re.escape, sorted(turning, key=len, reverse=True)))
    alone = f"(?<!{_RIGHT_TO_LEFT})(?<!{_RIGHT_TO_LEFT} )({choices})(?! ?{_RIGHT_TO_LEFT})"
    return re.sub(alone, "\N{FIRST STRONG ISOLATE}\\1\N{POP DIRECTIONAL ISOLATE}", page)
