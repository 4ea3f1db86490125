"""`nuseg report`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nuseg.errors import NusegError


class Part(StrEnum):
    scores = "scores"
    table = "table"
    figures = "figures"
    page = "page"
    all = "all"
    publish = "publish"
    redraw = "redraw"
    custom = "custom"
    errors = "errors"


CHOOSING = "For custom and errors"
CUSTOM = "For custom"


def report(
    part: Annotated[Part, typer.Argument(help="What to make.")] = Part.all,
    tables: Annotated[
        list[str] | None,
        typer.Argument(help="For scores, table and publish: leaderboard, table1, table2..."),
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
        bool, typer.Option("--replace", help="Let publish or custom replace what is there.")
    ] = False,
    add: Annotated[
        bool, typer.Option("--add", help="Let publish add its rows to those that are there.")
    ] = False,
    config_json: Annotated[
        str | None, typer.Option(help="Any keys of the config, as JSON or a JSON file.")
    ] = None,
    rows: Annotated[
        str | None,
        typer.Option(help="Such as fda,nuseg_ssda.25pct,mine=Ours.", rich_help_panel=CHOOSING),
    ] = None,
    directions: Annotated[
        str | None,
        typer.Option(
            help="Such as monuseg-to-tnbc,tnbc-to-monuseg,mean.", rich_help_panel=CHOOSING
        ),
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="Such as iou,iou_gain,iou_p,pq.", rich_help_panel=CUSTOM)
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            help="The row that gains are over, if not source_only.", rich_help_panel=CUSTOM
        ),
    ] = None,
    selection: Annotated[
        str | None, typer.Option(help="source_val or oracle, if not last.", rich_help_panel=CUSTOM)
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from", help="'published', or a recipe's folder of results.", rich_help_panel=CUSTOM
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write OUT.md, .tex and .csv; else print it.", rich_help_panel=CUSTOM),
    ] = None,
) -> None:
    """Turn finished runs into scores.csv, tables, figures and report.html, or publish them.

    'custom' makes a table of chosen rows and columns, and 'errors' a page of errors for each run.
    """
    from nuseg.plan.config import load_config
    from nuseg.plan.grid import Grid
    from nuseg.reporting import parts
    from nuseg.reporting.custom_table import custom_table
    from nuseg.reporting.error_pages import write_error_pages

    given = {
        "recipe": recipe,
        "methods": methods and _names(methods),
        "repeats": repeats,
        "steps": steps,
        "results": results and str(results),
    }
    config = parts.parse_config(config_json) if config_json else {}
    config |= {key: value for key, value in given.items() if value is not None}

    if part != Part.publish:
        _refuse(part, add=add or None)
    if part != Part.custom:
        _refuse(part, columns=columns, reference=reference, selection=selection, out=out)
        _refuse(part, **{"from": source})
    if part not in (Part.custom, Part.errors):
        _refuse(part, rows=rows, directions=directions)
        written = parts.report(part.value, tables or [], finished, published, replace, config, add)
    elif tables:
        raise NusegError(f"'{part}' takes no table names. Name its rows with --rows a,b.")
    elif part == Part.errors:
        written = [write_error_pages(Grid(load_config(config)), _names(rows), _names(directions))]
    else:
        _refuse(part, methods=methods, repeats=repeats, steps=steps)
        table = custom_table(
            parts.results_folder(source, published, config),
            *(_names(rows), _names(columns), reference, _names(directions), selection or "last"),
        )
        if out is None:
            typer.echo(table.markdown, nl=False)
            return
        written = table.save(out, replace)
    typer.echo(f"Wrote {', '.join(map(str, written))}.")


def _names(listed: str | None) -> list[str]:
    """From a,b, or from [a,b] as Snakemake takes a list."""
    text = (listed or "").strip()
    text = text[1:].removesuffix("]") if text.startswith("[") else text
    return [name.strip() for name in text.split(",") if name.strip()]


def _refuse(part: Part, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise NusegError(f"--{name} has no effect on '{part}'. See `nuseg report --help`.")
