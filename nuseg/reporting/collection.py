"""From the runs' own folders to a study."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import MISSING, fields
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nuseg.data.sets.prepared import INDEX, open_prepared
from nuseg.errors import NusegError
from nuseg.plan.grid import Cell, Grid, Pair
from nuseg.plan.rows import Row
from nuseg.reporting.frames import (
    CURVE_COLUMNS,
    ROW_KEY,
    RUN_COLUMNS,
    RUN_SCORE_COLUMNS,
    Line,
    read_csv,
    read_scores,
    scores_frame,
)
from nuseg.reporting.study import PROTOCOL, Study
from nuseg.specs.layout import RunFolder
from nuseg.specs.runs import DEFAULT_BACKBONE, Recipe, Run

CURVE_POINTS = 25
MISSING_RUNS_NAMED = 8
# What a run was trained with, if it is older than the key.
RECIPE_DEFAULTS = {key.name: key.default for key in fields(Recipe) if key.default is not MISSING}


def collect(
    grid: Grid, required: Iterable[str], elsewhere: Collection[tuple[Row, Pair]] = ()
) -> Study:
    """Each table's rows whose runs are all finished. The `required` tables must be whole.

    A row needs no runs in a direction that is `elsewhere`: in a study that this one is to join.
    """
    every_cell = grid.cells()
    needed = {name for table in required for name in grid.runs_behind(table)}
    needed &= {cell.run.name for cell in every_cell if _place(cell) not in elsewhere}
    faults = run_faults(grid)
    _refuse(needed & faults.keys(), faults, grid)
    unfinished = {_place(cell) for cell in every_cell if cell.run.name in faults}
    read = []
    for cell in every_cell:
        try:
            if _place(cell) not in unfinished:
                read.append((cell, *cell_scores(grid.layout.run(cell.run), cell)))
        except NusegError:
            # A run that this call does not wait for may be half-way through being made again.
            if cell.run.name in needed:
                raise
            unfinished.add(_place(cell))

    lacking = unfinished.difference(elsewhere)
    directions = {table: grid.directions(table) for table in grid.tables}
    tables = {
        table: [row for row in rows if lacking.isdisjoint(product([row], directions[table]))]
        for table, rows in grid.tables.items()
    }
    shown = {table: set(product(rows, directions[table])) for table, rows in tables.items()}
    places = set().union(*shown.values())
    read = [entry for entry in read if _place(entry[0]) in places]
    finished = [cell for cell, _, _ in read]
    runs = {cell.run.name: cell.run for cell in finished}
    plotted = {c.run.name: c.run for c in finished if _place(c) in shown.get("table1", ())}

    names = dict.fromkeys(name for cell in finished for name in (cell.source, cell.target))
    datasets = {name: open_prepared(grid.layout.dataset(name)) for name in names}
    recipe = grid.config["recipes"][grid.recipe_name]
    unnarrowed = Grid({**grid.config, "methods": None}).tables
    return Study(
        recipe=grid.recipe_name,
        protocol=PROTOCOL,
        steps=grid.config["steps"] or recipe["steps"],
        split=grid.config["split"],
        pairs=grid.pairs,
        directions=directions,
        repeats=grid.repeats,
        full_repeats=recipe["repeats"],
        full_rows={table: len(rows) for table, rows in unnarrowed.items()},
        generated=[name for name, data in datasets.items() if data.generated],
        without_patients=[
            name for name, data in datasets.items() if not all(s.patient for s in data.samples)
        ],
        settings=_settings(grid, finished),
        training=_shared_training(finished),
        tables=tables,
        trainings={_place(cell): _training(cell.run) for cell in finished},
        scores=scores_frame([line for _, test, _ in read for line in test]),
        validation_scores=scores_frame([line for _, _, lines in read for line in lines]),
        runs=pd.DataFrame([_record(grid, run) for run in runs.values()], columns=RUN_COLUMNS),
        curves=_curves(grid, plotted.values()),
    )


def run_faults(grid: Grid) -> dict[str, str]:
    """Why each run that cannot be used cannot, by its name."""
    checksums = _checksums(grid)
    faults = {name: _fault(grid, run, checksums) for name, run in grid.runs().items()}
    return {name: fault for name, fault in faults.items() if fault}


def cell_scores(folder: RunFolder, cell: Cell) -> tuple[list[Line], list[Line]]:
    """On the test fold, and on the validation patients unless the run left none."""
    validated = folder.validation_scores.is_file()
    return (
        _scores(folder.scores, cell),
        _scores(folder.validation_scores, cell) if validated else [],
    )


def _place(cell: Cell) -> tuple[Row, Pair]:
    return cell.row, (cell.source, cell.target)


def _settings(grid: Grid, cells: list[Cell]) -> dict[str, dict[str, Any]]:
    plain = [cell.run.training for cell in cells if not (cell.row.variant or cell.row.trained_as)]
    settings = {t.method: grid.cards[t.method].defaults | t.settings for t in plain}
    return dict(json.loads(json.dumps(settings)))  # as a saved study has them: tuples are lists


def _shared_training(cells: list[Cell]) -> dict[str, Any]:
    shared: dict[str, Any] = {}
    for cell in cells:
        recipe = json.loads(cell.run.to_json())["training"]["recipe"]
        recipe[f"backbones.{cell.row.backbone or DEFAULT_BACKBONE}"] = recipe.pop("backbone")
        shared |= recipe
    return {key: value for key, value in shared.items() if key != "steps"}


def _checksums(grid: Grid) -> dict[str, str]:
    """Of the data sets as they are prepared now. `open_prepared` reports one that is damaged."""
    checksums = {}
    for name in {name for pair in grid.directions() for name in pair}:
        with suppress(OSError, ValueError, KeyError):
            index = json.loads((grid.layout.dataset(name) / INDEX).read_bytes())
            checksums[name] = index["checksum"]
    return checksums


def _fault(grid: Grid, run: Run, checksums: dict[str, str]) -> str:
    """Why a run's scores cannot be used, or nothing if they can."""
    folder = grid.layout.run(run)
    if not folder.scores.is_file():
        return "has no scores.csv"
    provenance = _provenance(folder)
    for name, checksum in provenance.get("data", {}).items():
        if checksums.get(name, checksum) != checksum:
            return f"was made before the data set {name} changed"
    if recorded := provenance.get("run"):
        was, now = (
            {"split": r["split"], **RECIPE_DEFAULTS, **r["training"]["recipe"]}
            | {key: r["training"][key] for key in ("settings", "seed")}
            for r in (recorded, json.loads(run.to_json()))
        )
        for key in sorted(was.keys() & now.keys()):
            if was[key] != now[key]:
                return f"was trained with {key} {was[key]}, and the config says {now[key]}"
    return ""


def _refuse(missing: set[str], faults: dict[str, str], grid: Grid) -> None:
    if missing:
        lines = [f"\n  {name} {faults[name]}" for name in sorted(missing)[:MISSING_RUNS_NAMED]]
        if len(missing) > len(lines):
            lines.append(f"\n  and {len(missing) - len(lines)} more")
        raise NusegError(
            f"Runs are missing from {grid.layout.root / 'runs'}:{''.join(lines)}\n"
            "Run the workflow to make them, or leave their rows out with --methods or --finished."
        )


def _scores(path: Path, cell: Cell) -> list[Line]:
    readout = cell.readout.name
    lines = [line for line in read_scores(path, RUN_SCORE_COLUMNS) if line["readout"] == readout]
    if not any(line["selection"] == "last" for line in lines):
        raise NusegError(f"{path} has no 'last' scores on {readout}. Make the run again.")
    identity = {name: getattr(cell.row, name) for name in ROW_KEY}
    identity |= {"source": cell.source, "target": cell.target, "repeat": cell.repeat}
    return [identity | line for line in lines]


def _provenance(folder: RunFolder) -> dict[str, Any]:
    """Empty if the run left none, as an outside program may."""
    try:
        return dict(json.loads(folder.provenance.read_bytes()))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise NusegError(
            f"Cannot read {folder.provenance}: {error}. Make the run again."
        ) from error


def _record(grid: Grid, run: Run) -> dict[str, Any]:
    provenance = _provenance(grid.layout.run(run))
    record = provenance | provenance.get("hardware", {})
    for key in record.keys() & {"packages", "data"}:
        record[key] = " ".join(f"{name}={value}" for name, value in sorted(record[key].items()))
    record = {name: record.get(name) for name in RUN_COLUMNS}
    for name, value in record.items():
        if name.endswith(("_seconds", "_mb")):
            record[name] = np.nan if value is None else float(value)
        else:
            record[name] = "" if value is None else str(value)
    return record | {"training": _training(run), "repeat": run.repeat}


def _curves(grid: Grid, runs: Iterable[Run]) -> pd.DataFrame:
    """Loss terms in equal bins of steps, and validation IoU, both averaged over the repeats."""
    points: list[tuple[Any, ...]] = []
    for run in runs:
        folder, name = grid.layout.run(run), _training(run)
        if folder.history.is_file():
            history = pd.read_csv(folder.history, index_col="step")
            bins = np.arange(len(history)) * CURVE_POINTS // max(len(history), 1)
            steps = history.index.to_series().groupby(bins).max()
            for term, means in history.groupby(bins).mean().items():
                points += [(name, "loss", str(term), *p) for p in zip(steps, means, strict=True)]
        if folder.validation.is_file():
            lines = read_csv(folder.validation, ["dataset", "step", "iou"]).itertuples(index=False)
            points += [(name, "validation", *line) for line in lines]
    curves = pd.DataFrame(points, columns=CURVE_COLUMNS).dropna()
    means = curves.groupby(CURVE_COLUMNS[:-1], sort=False).value.mean()
    return means.map(lambda mean: float(f"{mean:.4g}")).reset_index()


def _training(run: Run) -> str:
    """The run's name less its repeat."""
    return run.name.rpartition("/")[0]
