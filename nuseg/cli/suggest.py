"""`nuseg suggest`."""

from pathlib import Path
from typing import Annotated

import typer


def suggest(
    model: Annotated[Path, typer.Argument(help="general, or a folder that `nuseg train` wrote.")],
    inputs: Annotated[list[Path], typer.Argument(help="Images, whole slides or folders of them.")],
    out: Annotated[Path, typer.Option(help="A new folder, for the data set.")],
    count: Annotated[int, typer.Option(help="How many fields.")] = 2,
    mpp: Annotated[
        float | None,
        typer.Option(help="Microns per pixel of every input, in place of what the files state."),
    ] = None,
) -> None:
    """Pick the fields most worth correcting, and draft their outlines for QuPath."""
    from nuseg.commands import suggestion
    from nuseg.support.phrases import counted

    fields = suggestion.suggest(model, inputs, out, count, mpp)
    typer.echo(
        f"Wrote {counted(len(fields), 'field')} to {out / 'images'}. Correct their outlines in "
        f"{out / 'masks'}, then run: nuseg train --from {model} --target {out} --out my_model"
    )
