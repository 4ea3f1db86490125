"""The `nuseg` command."""

import logging
import sys
from typing import Annotated

import typer

from nuseg import __version__
from nuseg.cli.allocator import collect_garbage_seldom, keep_freed_memory
from nuseg.cli.cell import cell
from nuseg.cli.check import check
from nuseg.cli.evaluate import evaluate
from nuseg.cli.export import export
from nuseg.cli.fetch import fetch
from nuseg.cli.predict import predict
from nuseg.cli.report import report
from nuseg.cli.reproduce import reproduce
from nuseg.cli.split import split
from nuseg.cli.suggest import suggest
from nuseg.cli.train import train
from nuseg.errors import NusegError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for verb in (predict, suggest, train, check, evaluate, export):
    app.command(rich_help_panel="Your own slides")(verb)
app.command(
    rich_help_panel="The benchmark",
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(reproduce)
for step in (fetch, split, cell, report):
    app.command(rich_help_panel="The benchmark")(step)


@app.callback(invoke_without_command=True)
def options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find cell nuclei in one lab's H&E slides with another lab's labels."""
    if version:
        typer.echo(__version__)
        raise typer.Exit


def main(command: typer.Typer = app) -> None:
    keep_freed_memory()
    collect_garbage_seldom()
    log = logging.getLogger("nuseg")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        command(prog_name="nuseg")
    except NusegError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if not error.filename:
            raise
        sys.exit(
            f"Error: Cannot use {error.filename}: {error.strerror}. "
            "Check the path, and the permissions of the folders along it."
        )
