"""The `basinlab` command. Each command imports its machinery when it runs, to keep help quick."""

import sys

import typer

from basinlab.cli import stats
from basinlab.errors import InputError

app = typer.Typer(
    help="Train recurrent networks in stages, test what each stage changed, map its attractors.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _group() -> None:
    pass


app.command()(stats.anova)
app.command()(stats.power)


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
