"""One cell of the grid from start to finish, without Snakemake."""

import hashlib
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from nuseg.data.preparation import prepare
from nuseg.data.sets.prepared import INDEX
from nuseg.errors import NusegError, unknown_name
from nuseg.plan.config import dataset_folders
from nuseg.plan.grid import Cell, Grid
from nuseg.plan.jobs import folder_argument, folder_state
from nuseg.plan.rows import Row
from nuseg.specs.code_files import built_in_datasets
from nuseg.specs.runs import DEFAULT_BACKBONE, Run
from nuseg.support.atomic import write_bytes

LONGEST_NAME = 80


def find_cell(grid: Grid, wanted: Row, source: str, target: str, repeat: int) -> Cell:
    """The cell of the row that `wanted` identifies. Its share of labels may be left at 0."""
    if wanted.method not in grid.cards:
        raise unknown_name("method", wanted.method, grid.cards)
    if grid.cards[wanted.method].outside:
        raise NusegError(
            f"{wanted.method} is an outside program, whose rule only the workflow can run. "
            f"Run `snakemake table1 --cores all --config 'methods=[{wanted.method}]'`."
        )
    if source == target:
        raise NusegError(f"--source and --target are both '{source}'. Name two data sets.")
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


def with_settings(grid: Grid, cell: Cell, settings: dict[str, Any]) -> Run:
    """The cell's run with other settings, in a folder of its own if they change anything."""
    row = replace(cell.row, settings=cell.row.settings | settings)
    training = grid.cell(row, (cell.source, cell.target), cell.repeat).run.training
    was, now = (
        grid.cards[training.method].defaults | t.settings for t in (cell.run.training, training)
    )
    changes = ".".join(f"{key}={now[key]}" for key in sorted(now) if now[key] != was[key])
    readable = re.sub(r"[^\w.=-]+", "_", changes, flags=re.ASCII)[:LONGEST_NAME]
    if readable != changes:
        readable += f".{hashlib.sha256(changes.encode()).hexdigest()[:8]}"
    stem, _, repeat = cell.run.name.rpartition("/")
    name = f"{stem}.{readable}/{repeat}" if changes else cell.run.name
    return replace(cell.run, name=name, training=training)


def _options(row: Row) -> str:
    given = {"variant": row.variant, "backbone": row.backbone, "labelled-pct": row.labelled_pct}
    return " ".join(f"--{name} {value}" for name, value in given.items() if value)


def prepare_data(grid: Grid, run: Run) -> None:
    """Do the workflow's fetch rule for each data set that is missing, or whose folder changed."""
    for name in run.datasets:
        out = grid.layout.dataset(name)
        out.parent.mkdir(parents=True, exist_ok=True)
        folder = dataset_folders(grid.config).get(name, Path(name))
        is_built_in = name in built_in_datasets()
        with FileLock(out.with_name(f".{name}.lock")):
            if not out.exists():
                prepare(name if is_built_in else folder_argument(folder), out, name)
            elif name in dataset_folders(grid.config) or (folder.is_dir() and not is_built_in):
                _renew(folder, out)


def _renew(folder: Path, out: Path) -> None:
    """An unchanged copy is left as it is, since the workflow retrains on a newer one."""
    stamp, index = out.with_name(f".{out.name}.source"), out / INDEX
    state = folder_state(folder, out.parents[1]).encode()
    prepared = index.read_bytes() if index.exists() else b""
    if stamp.exists() and stamp.read_bytes() == state + prepared:
        return
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".draft-") as scratch:
        prepare(folder_argument(folder), Path(scratch, out.name), out.name)
        same = Path(scratch, out.name, INDEX).read_bytes() == prepared
    if not same:
        prepare(folder_argument(folder), out, out.name)
    write_bytes(stamp, state + index.read_bytes())
