"""`nuseg fetch`."""

from pathlib import Path
from typing import Annotated

import typer


def fetch(
    source: Annotated[str, typer.Argument(help="A built-in name, such as tnbc, or a folder.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    name: Annotated[
        str | None, typer.Option(help="The set's name in tables. By default, the source's.")
    ] = None,
    mpp: Annotated[
        float | None, typer.Option(help="Microns per pixel of every image, whatever they state.")
    ] = None,
) -> None:
    """Get and check a labelled data set, and write the copy that the benchmark trains on."""
    from nuseg.data.preparation import prepare
    from nuseg.data.sets.prepared import open_prepared

    prepare(source, out, name or Path(source).resolve().name, mpp)
    dataset = open_prepared(out)
    typer.echo(f"Prepared {len(dataset.samples)} images of {dataset.name} in {out}")
