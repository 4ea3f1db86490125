"""`nuseg evaluate`."""

from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    predicted: Annotated[Path, typer.Argument(help="Folder of predicted masks.")],
    truth: Annotated[Path, typer.Argument(help="Folder of true masks, paired by file stem.")],
    out: Annotated[Path, typer.Option(help="CSV file to write, one row per image.")],
) -> None:
    """Score predicted masks against true ones: IoU, Dice, Hausdorff distances, AJI and PQ."""
    from nuseg.scoring import evaluation

    scores = evaluation.evaluate(predicted, truth, out)
    means = scores.drop(columns="image").mean()
    figures = ", ".join(f"{metric} {mean:.3f}" for metric, mean in means.items())
    typer.echo(f"Mean of {len(scores)} images: {figures}. Wrote {out}.")
