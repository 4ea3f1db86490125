"""`nuseg check`."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    data: Annotated[str, typer.Argument(help="A built-in name, such as tnbc, or a folder.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="An HTML file, or a folder, for the contact sheet. By default, the cache."
        ),
    ] = None,
    mpp: Annotated[
        float | None,
        typer.Option(help="Microns per pixel of every image, in place of what the files state."),
    ] = None,
) -> None:
    """Show what a data set holds, and every problem in it. Exits with 1 if there are problems."""
    from nuseg.data.checks import checking
    from nuseg.data.sets.cache import cache_folder

    report = checking.check(
        data, out or cache_folder() / "checks" / f"{Path(data).resolve().name}.html", mpp
    )
    typer.echo(report)
    if report.problems:
        raise typer.Exit(1)
