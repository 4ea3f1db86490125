"""One cell of the grid from start to finish, without Snakemake."""

import json
import logging
import shutil
from dataclasses import asdict
from pathlib import Path

from nuseg.errors import NusegError, unknown_name
from nuseg.plan.grid import Cell, Grid
from nuseg.plan.rows import Row
from nuseg.specs.layout import Layout
from nuseg.specs.runs import DEFAULT_BACKBONE, Run

log = logging.getLogger(__name__)


def find_cell(grid: Grid, wanted: Row, source: str, target: str, repeat: int) -> Cell:
    """The cell of the row that `wanted` identifies. Its share of labels may be left at 0."""
    if wanted.method not in grid.cards:
        raise unknown_name("method", wanted.method, grid.cards)
    for name in source, target:
        # A name becomes part of the results' paths, which a path would lead out of.
        if Path(name).name != name or name == "..":
            raise NusegError(
                f"'{name}' is a path, not a data set's name. Name the folder under `datasets` in "
                "config.yaml, and give that name."
            )
    backbone = "" if wanted.backbone == DEFAULT_BACKBONE else wanted.backbone
    rows = [row for rows in grid.tables.values() for row in rows if row.method == wanted.method]
    for row in rows:
        labels_match = row.labelled_pct == wanted.labelled_pct or row.trained_as
        if (row.variant, row.backbone) == (wanted.variant, backbone) and labels_match:
            return grid.cell(row, (source, target), repeat)
    options = dict.fromkeys(_options(row) or "(no option)" for row in rows)
    raise NusegError(
        f"No table has a row of {wanted.method} with {_options(wanted) or 'no option'}. "
        f"Its rows are: {'; '.join(options)}. Others can be added under `tables` in config.yaml."
    )


def needs_training(run: Run, layout: Layout, overwrite: bool) -> bool:
    """Whether the run is yet to be trained. A finished one is removed only if `overwrite`."""
    folder = layout.run(run)
    if overwrite:
        folder.scores.unlink(missing_ok=True)
        shutil.rmtree(folder.trained, ignore_errors=True)
    if not folder.provenance.exists():
        return True
    from nuseg.runs.fold import Fold

    record = json.loads(folder.provenance.read_bytes())
    current = {
        "settings": record["run"] == json.loads(json.dumps(asdict(run))),
        "data": all(
            record["data"].get(name) == Fold(layout, run, name).facts["checksum"]
            for name in run.datasets
        ),
    }
    for what, same in current.items():
        if not same:
            raise NusegError(
                f"{folder.trained} holds this run with other {what}. "
                "Add --overwrite to replace it, or choose another folder with --results."
            )
    log.info("%s is trained already. After changing code, add --overwrite.", run.name)
    return False


def _options(row: Row) -> str:
    given = {"variant": row.variant, "backbone": row.backbone, "labelled-pct": row.labelled_pct}
    return " ".join(f"--{name} {value}" for name, value in given.items() if value)


def prepare_data(grid: Grid, run: Run) -> None:
    """Do the workflow's fetch rule for any of the run's data sets that it has not been done for."""
    from nuseg.data.preparation import prepare

    for name in run.datasets:
        if not grid.layout.dataset(name).exists():
            prepare(grid.config["datasets"].get(name) or name, grid.layout.dataset(name), name)
