"""A table of rounded text, set for a terminal, Markdown or LaTeX, or told as sentences."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from basinlab.common.wording import printable
from basinlab.errors import InputError, suggest

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, a bare one would start an argument
    "*": "{*}",
    "×": r"$\times$",
}
_LATEX_HEADINGS = {
    "eta2 p": r"$\eta^2_p$",
    "eta2 G": r"$\eta^2_G$",
    "epsilon": r"$\varepsilon$",
    **{symbol: f"${symbol}$" for symbol in ("F", "t", "p", "df")},
}


@dataclass(frozen=True)
class Display:
    """A table of rounded text. Its first `labels` columns are names; the rest are numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    labels: int = 1
    sentences: Sequence[str] = ()  # one per row, in APA style


def typeset(table: Display, style: str) -> str:
    """Names and levels are escaped for the style."""
    styles = {"text": _text, "markdown": _markdown, "latex": _latex, "apa": _sentences}
    if style not in styles:
        raise InputError(f"There is no style '{style}'. {suggest(style, styles)}")
    return styles[style](table)


def _sentences(table: Display) -> str:
    return "\n".join(map(printable, table.sentences))


def _align(table: Display, rows: Iterable[Iterable[str]]) -> list[list[str]]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        for i, cell in enumerate(row):
            gap = " " * (widths[i] - cell_len(cell))
            row[i] = cell + gap if i < table.labels else gap + cell
    return cells


def _text(table: Display) -> str:
    if not table.rows:
        return "\n".join(map(printable, [table.title, *table.notes]))
    rows = ["  ".join(row) for row in _align(table, [table.header, *table.rows])]
    lines = [rows[0].rstrip(), "-" * cell_len(rows[0]), *map(str.rstrip, rows[1:])]
    return "\n".join([printable(table.title), "", *lines, "", *map(printable, table.notes)]).strip()


def _markdown(table: Display) -> str:
    def escape(text: str) -> str:  # brackets make a link only through what follows them
        return re.sub(r"([\\`*_|$~&]|<(?!\.\d)|(?<=\])[(:\[])", r"\\\1", printable(text))

    rows = _align(table, [map(escape, row) for row in [table.header, *table.rows]])
    rule = ["-" * max(cell_len(cell) - 1, 1) for cell in rows[0]]
    rows.insert(1, [f":{bar}" if i < table.labels else f"{bar}:" for i, bar in enumerate(rule)])
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"**{escape(table.title)}**", body, *map(escape, table.notes)])


def _latex(table: Display) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in printable(text))

    header = [_LATEX_HEADINGS.get(name) or escape(name) for name in table.header]
    body = [[escape(cell) for cell in row] for row in table.rows]
    first, *rest = (" & ".join(row) + r" \\" for row in _align(table, [header, *body]))
    columns = "l" * table.labels + "r" * (len(header) - table.labels)
    return "\n".join(
        [
            r"\begin{table}  % needs \usepackage{booktabs}",
            rf"\caption{{{escape(table.title)}}}",
            r"\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{tabular}}{{{columns}}}",
            *[r"\toprule", first, r"\midrule", *rest, r"\bottomrule"],
            r"\end{tabular}",
            *(rf"\par {escape(note)}" for note in table.notes),
            r"\end{table}",
        ]
    )
