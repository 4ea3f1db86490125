"""`nuseg train`."""

from pathlib import Path
from typing import Annotated

import typer


def train(
    source: Annotated[str, typer.Option(help="Labelled data: tnbc, monuseg or a folder.")],
    target: Annotated[str, typer.Option(help="Your images or slides, or a built-in name.")],
    out: Annotated[Path, typer.Option(help="Folder for the model.")],
    method: Annotated[str, typer.Option(help="Any method of the benchmark.")] = "stain_teacher",
    recipe: Annotated[str | None, typer.Option(help="demo, fast (the default) or paper.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="In place of the recipe's.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For all random choices.")] = 0,
    mpp: Annotated[
        float | None,
        typer.Option(help="Microns per pixel of the target, in place of what its files state."),
    ] = None,
    ignore_target_labels: Annotated[
        bool, typer.Option("--ignore-target-labels", help="Use none of the target's masks.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model that is already in the folder.")
    ] = False,
) -> None:
    """Train on the source's labels and adapt to the target. Run it again to resume if stopped."""
    from nuseg.commands import adaptation

    adaptation.train(
        source,
        target,
        out,
        method=method,
        recipe=recipe,
        steps=steps,
        seed=seed,
        mpp=mpp,
        ignore_target_labels=ignore_target_labels,
        overwrite=overwrite,
    )
