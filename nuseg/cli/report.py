"""`nuseg report`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Part(StrEnum):
    scores = "scores"
    table = "table"
    figures = "figures"
    page = "page"
    all = "all"
    publish = "publish"
    redraw = "redraw"


def report(
    part: Annotated[Part, typer.Argument(help="What to make.")] = Part.all,
    tables: Annotated[
        list[str] | None, typer.Argument(help="For scores, table and publish: table1, table2...")
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="The recipe that was run.")] = None,
    methods: Annotated[str | None, typer.Option(help="Only these methods, as a,b.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, help="Only the first repeats.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="If not the recipe's own.")] = None,
    results: Annotated[Path | None, typer.Option(help="The folder above <recipe>/.")] = None,
    finished: Annotated[
        bool, typer.Option("--finished", help="Leave out rows with a missing run, and say so.")
    ] = False,
    published: Annotated[
        Path, typer.Option(help="The folder of published sets, one per recipe.")
    ] = Path("results/published"),
    replace: Annotated[
        bool, typer.Option("--replace", help="Let publish replace the recipe's published set.")
    ] = False,
    config_json: Annotated[
        str | None, typer.Option(help="Any keys of the config, as JSON or a JSON file.")
    ] = None,
) -> None:
    """Turn finished runs into scores.csv, tables, figures and report.html, or publish them."""
    from nuseg.reporting import parts

    given = {
        "recipe": recipe,
        "methods": methods and [name.strip() for name in methods.strip("[]").split(",")],
        "repeats": repeats,
        "steps": steps,
        "results": results and str(results),
    }
    config = parts.parse_config(config_json) if config_json else {}
    config |= {key: value for key, value in given.items() if value is not None}
    written = parts.report(part.value, tables or [], finished, published, replace, config)
    typer.echo(f"Wrote {', '.join(map(str, written))}.")
