"""`nuseg cell`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

FOR_WORKFLOW = "For the workflow"


class Stage(StrEnum):
    train = "train"
    score = "score"


def cell(
    source: Annotated[str, typer.Option(help="Name of the labelled data set.")] = "",
    target: Annotated[str, typer.Option(help="Name of the data set to test on.")] = "",
    method: Annotated[str, typer.Option(help="The row's method.")] = "",
    variant: Annotated[str, typer.Option(help="The row's variant, as in config.yaml.")] = "",
    backbone: Annotated[str, typer.Option(help="The row's backbone, as in config.yaml.")] = "",
    labelled_pct: Annotated[int, typer.Option(help="Percent of target images with labels.")] = 0,
    repeat: Annotated[int, typer.Option(min=0, help="Sets the fold and the seed.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="Change a setting, in a run beside the grid's."
        ),
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="demo, fast or paper.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="In place of the recipe's.")] = None,
    results: Annotated[str | None, typer.Option(help="In place of results/.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Train a finished run again.")
    ] = False,
    spec: Annotated[str, typer.Option(help="The run as JSON.", rich_help_panel=FOR_WORKFLOW)] = "",
    root: Annotated[
        Path, typer.Option(help="The recipe's results.", rich_help_panel=FOR_WORKFLOW)
    ] = Path(),
    stage: Annotated[
        Stage | None, typer.Option(help="Only this stage.", rich_help_panel=FOR_WORKFLOW)
    ] = None,
) -> None:
    """Train and score one cell of the grid: a row of a table, in one direction and repeat."""
    from nuseg.specs.layout import Layout
    from nuseg.specs.records import needs_training
    from nuseg.specs.runs import Run

    if spec and settings:
        raise typer.BadParameter("--spec holds the run's settings, so it takes no --set.")
    if spec:
        run, layout = Run.from_json(spec), Layout(root)
    elif source and target and method:
        from nuseg.plan.config import load_config, parse_settings
        from nuseg.plan.grid import Grid
        from nuseg.plan.overlaps import require_apart
        from nuseg.plan.rows import Row
        from nuseg.runs.running import find_cell, prepare_data, with_settings

        given = {"recipe": recipe, "steps": steps, "results": results}
        overrides = {key: value for key, value in given.items() if value}
        grid = Grid(load_config({**overrides, "methods": None}))
        require_apart(grid)
        row = Row(method, variant, backbone, labelled_pct)
        found = find_cell(grid, row, source, target, repeat)
        run, layout = with_settings(grid, found, parse_settings(settings or ())), grid.layout
        prepare_data(grid, run)
    else:
        raise typer.BadParameter("Give --source, --target and --method.")

    if stage != Stage.score and needs_training(run, layout, overwrite):
        from nuseg.runs.training import train_run

        train_run(run, layout)
    if stage != Stage.train:
        from nuseg.runs.scoring import score_run

        score_run(run, layout)
        typer.echo(f"Scores are in {layout.run(run).path}.")
