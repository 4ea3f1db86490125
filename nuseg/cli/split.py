"""`nuseg split`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Scheme(StrEnum):
    patient = "patient"
    random = "random"


def split(
    data: Annotated[Path, typer.Argument(help="Folder that `nuseg fetch` wrote.")],
    out: Annotated[Path, typer.Option(help="CSV file to write.")],
    repeats: Annotated[int, typer.Option(min=1, help="How many repeats to list.")] = 3,
    by: Annotated[Scheme, typer.Option(help="By patient, or 80/10/10 by image.")] = Scheme.patient,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """List which images train, validate and test in each repeat."""
    from nuseg.runs.split_record import write_split_record

    write_split_record(data, out, repeats, by, overwrite)
    typer.echo(f"Wrote {out}.")
