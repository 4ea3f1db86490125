"""`nuseg train`."""

from pathlib import Path
from typing import Annotated

import typer


def train(
    out: Annotated[Path, typer.Option(help="Folder for the model.")],
    source: Annotated[
        list[str] | None,
        typer.Option(help="Labelled data: a built-in name or a folder. Repeat it for several."),
    ] = None,
    from_model: Annotated[
        str | None, typer.Option("--from", help="A model to go on from: general, or a folder.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="Your images or slides, or a built-in name.")
    ] = None,
    method: Annotated[str, typer.Option(help="Any method of the benchmark.")] = "stain_teacher",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change one of the method's settings."),
    ] = None,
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
    """Learn from labels or go on from a model, and adapt to the target. Repeat it to resume."""
    from nuseg.commands import adaptation
    from nuseg.plan.config import parse_settings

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
        from_model=from_model,
        settings=parse_settings(settings or ()),
    )
