"""`nuseg evaluate`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer


def evaluate(
    predicted: Annotated[
        Path, typer.Argument(help="Folder of masks or outlines, or one that predict wrote.")
    ],
    truth: Annotated[str, typer.Argument(help="Folder of true labels, or a data set.")],
    out: Annotated[Path, typer.Option(help="CSV file to write, one row per image.")],
    mpp: Annotated[
        float | None,
        typer.Option(help="Microns per pixel of every image, in place of what the truth states."),
    ] = None,
    mask_kind: Annotated[
        str | None,
        typer.Option(
            help="How to read the true labels: instances, binary, inverted, border, classes, "
            "partial or complete. By default, as their sheet says or they show."
        ),
    ] = None,
    predicted_kind: Annotated[
        str | None, typer.Option(help="The same for the predicted masks.")
    ] = None,
) -> None:
    """Score predicted nuclei against true ones: overlap, distances, AJI, PQ, F1 and counts."""
    from nuseg.scoring.evaluation import score_folders
    from nuseg.support.phrases import counted

    rows = score_folders(predicted, truth, out, mpp, mask_kind, predicted_kind).values()
    *metrics, found, wanted = next(iter(rows))
    means = ", ".join(f"{metric} {fmean(row[metric] for row in rows):.3f}" for metric in metrics)
    totals = [sum(row[count] for row in rows) for count in (found, wanted)]
    typer.echo(
        f"Mean of {counted(len(rows), 'image')}: {means}. "
        f"Nuclei in all: {totals[0]:,} predicted, {totals[1]:,} true. Wrote {out}."
    )
