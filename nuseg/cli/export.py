"""`nuseg export`."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    model: Annotated[str, typer.Argument(help="Folder that `nuseg train` wrote, or general.")],
    out: Annotated[Path, typer.Option(help="File to write: .onnx, or .zip for bioimage.io.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace that file if it exists.")
    ] = False,
) -> None:
    """Write a model's network as ONNX or as a bioimage.io package, for use in other programs."""
    from nuseg.commands import exporting

    written = exporting.export(model, out, overwrite=overwrite)
    typer.echo(f"Wrote {written}. It gives maps of nuclei: numbering them is a further step.")
