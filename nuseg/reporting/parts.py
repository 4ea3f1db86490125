"""Make any part of a recipe's results from its finished runs."""

import json
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from nuseg.errors import NusegError, unknown_name
from nuseg.plan.config import Config, load_config
from nuseg.plan.grid import Grid
from nuseg.reporting import publishing
from nuseg.reporting.collection import collect
from nuseg.reporting.error_pages import write_error_index
from nuseg.reporting.joining import joined
from nuseg.reporting.page import write_page
from nuseg.reporting.study import Study
from nuseg.reporting.table_files import write_table

PARTS = ("scores", "table", "figures", "page", "all", "publish", "redraw")
PARTS_OF_NAMED_TABLES = ("scores", "table", "publish")


def report(
    part: str = "all",
    tables: Sequence[str] = (),
    finished: bool = False,
    published: Path = Path("results/published"),
    replace: bool = False,
    overrides: Config | None = None,
    add: bool = False,
) -> list[Path]:
    """Write one of `PARTS`, and return the paths written.

    The `tables` named, or else all, must have every run; with `finished`, rows that lack one are
    left out. `overrides` are keys of the config, such as `recipe`, `methods` and `repeats`. With
    `add`, what is published joins the rows that were published before.
    """
    if part not in PARTS:
        raise unknown_name("part of the report", part, PARTS)
    if tables and part not in PARTS_OF_NAMED_TABLES:
        raise NusegError(f"'{part}' takes no table names. Narrow it with --methods or --finished.")
    if add and replace:
        raise NusegError("--add keeps the published rows and --replace loses them. Give one.")
    if part == "redraw":
        return _redraw(Path(published), (overrides or {}).get("recipe"))

    grid = Grid(load_config(overrides))
    folder = Path(published) / grid.recipe_name
    if part == "publish" and list(tables) == ["tuning"]:
        publishing.publish_trials(grid.layout.root, folder, replace)
        return [folder]
    for table in tables:
        if table not in grid.tables:
            raise unknown_name("table", table, grid.tables)
    names = list(tables or grid.tables)
    required = [] if finished else names
    if part == "publish":
        # Table 1 holds the rows that the others are compared with.
        kept = {*names, "table1"}
        grid.tables = {name: rows if name in kept else [] for name, rows in grid.tables.items()}
        if add and (folder / "scores.csv").exists():
            earlier, order = Study.load(folder), Grid({**grid.config, "methods": None}).tables
            study = joined(earlier, collect(grid, required, earlier.trainings), order)
        else:
            study = collect(grid, required)
        publishing.publish(_checked(study), grid.layout.root, folder, replace or add)
        return [folder]
    return _write(part, names, grid, required, Path(published))


def results_folder(source: str | None, published: Path, overrides: Config) -> Path:
    """`source` is a folder, the word `published`, or nothing for the recipe's own results."""
    if source not in (None, "published"):
        return Path(str(source)).expanduser()
    grid = Grid(load_config(overrides))
    if source is None:
        return grid.layout.root
    if folder := publishing.find_published(published, grid.recipe_name):
        return folder
    raise NusegError(f"No results are published for {grid.recipe_name}. Name another --recipe.")


def parse_config(source: str) -> Config:
    """Keys of the config, from JSON or the name of a JSON file."""
    is_text = source.lstrip().startswith("{")
    try:
        return dict(json.loads(source if is_text else Path(source).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        origin = "--config-json" if is_text else source
        raise NusegError(f"Cannot read {origin}: {error}. Give a JSON object or file.") from error


def _write(
    part: str, tables: list[str], grid: Grid, required: list[str], published: Path
) -> list[Path]:
    root = grid.layout.root
    if part == "figures":
        study, written = collect(grid, required), []
    else:
        study, written = _refresh_scores(grid, required), [grid.layout.scores]
    if part in ("table", "all"):
        for table in tables:
            write_table(study, table, root / "tables")
        written.append(root / "tables")
    if part in ("figures", "all"):
        # Matplotlib takes longer to import than a table takes to write.
        from nuseg.reporting.drawing import write_figures
        from nuseg.reporting.pictures import pictures
        from nuseg.reporting.plots import plots

        write_figures(study, plots(study) | pictures(study, grid), root / "figures")
        written.append(root / "figures")
    if part in ("page", "all"):
        theirs = publishing.find_published(published, grid.recipe_name)
        write_page(study, root, Study.load(theirs) if theirs else None)
        write_error_index(grid)
        written.append(root / "report.html")
    return written


def _refresh_scores(grid: Grid, required: list[str]) -> Study:
    """Under a lock: of two jobs at once, the one that saw fewer runs must not write last."""
    root = grid.layout.root
    if not (root / "runs").is_dir():
        raise NusegError(
            f"{root} holds no runs. Run the workflow, or check --recipe and --results."
        )
    try:
        with FileLock(root / "runs" / ".scores.lock"):
            study = _checked(collect(grid, required))
            study.save(root)
    except OSError as error:
        raise NusegError(f"Cannot gather the scores in {root}: {error}. Check it.") from error
    return study


def _checked(study: Study) -> Study:
    """Rows that cannot be paired are refused before anything is written."""
    for pair in study.scored_pairs:
        study.direction(pair)
    return study


def _redraw(root: Path, recipe: str | None) -> list[Path]:
    folders = [f for f in publishing.published_sets(root) if recipe in (None, f.name)]
    if not folders:
        raise NusegError(
            f"{root / (recipe or '')} holds no published scores. Run this in a checkout, or name "
            "their folder with --published."
        )
    for folder in folders:
        publishing.redraw(folder)
    return folders
