"""Printing results that hold users' words."""

import typer

from basinlab.common.wording import printable


def say(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))
