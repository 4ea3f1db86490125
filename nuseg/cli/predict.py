"""`nuseg predict`."""

from pathlib import Path
from typing import Annotated

import typer


def predict(
    model: Annotated[Path, typer.Argument(help="Folder that `nuseg train` wrote.")],
    inputs: Annotated[list[Path], typer.Argument(help="Images, whole slides or folders of them.")],
    out: Annotated[Path, typer.Option(help="Folder for outlines, tables, overlays and masks.")],
    mpp: Annotated[
        float | None,
        typer.Option(help="Microns per pixel of every input, in place of what the files state."),
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Predict again, replacing even files that you made or edited."
        ),
    ] = False,
) -> None:
    """Find the nuclei in images and whole slides, measure them, and outline them for QuPath."""
    from nuseg.inference import prediction

    results = prediction.predict(model, inputs, out, mpp, overwrite=overwrite)
    total = sum(result.nuclei or 0 for result in results)
    typer.echo(f"{total:,} nuclei. Open {out / 'index.html'} to see them.")
