"""`nuseg predict`."""

from pathlib import Path
from typing import Annotated

import typer

from nuseg.support.phrases import counted


def predict(
    model: Annotated[Path, typer.Argument(help="general, or a folder that `nuseg train` wrote.")],
    inputs: Annotated[
        list[Path], typer.Argument(help="Images, whole slides or folders to search.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for outlines, tables, overlays and masks.")],
    mpp: Annotated[
        float | None,
        typer.Option(help="Microns per pixel of every input, in place of what the files state."),
    ] = None,
    regions: Annotated[
        Path | None,
        typer.Option(
            help="Predict and count only in these: QuPath's GeoJSON, or a folder paired by stem."
        ),
    ] = None,
    root: Annotated[
        list[Path] | None,
        typer.Option(help="Give inputs below this folder the cases that predicting it would."),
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

    results = prediction.predict(
        model, inputs, out, mpp, regions=regions, root=root or (), overwrite=overwrite
    )
    total = sum(result.nuclei or 0 for result in results)
    doubtful = sum(bool(result.warnings) for result in results)
    doubts = f", and warnings for {counted(doubtful, 'input')}" if doubtful else ""
    typer.echo(f"{total:,} nuclei{doubts}. Open {out / 'index.html'} to see them.")
