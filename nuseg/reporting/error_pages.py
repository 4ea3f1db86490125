"""A page for each run with every test image's errors, worst first. None is ever published."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image

from nuseg.data.pixels.images import read_image
from nuseg.data.samples import DataSet
from nuseg.data.sets.prepared import open_prepared
from nuseg.errors import NusegError
from nuseg.plan.grid import Cell, Grid
from nuseg.reporting import wording
from nuseg.reporting.collection import cell_scores, run_faults
from nuseg.reporting.columns import F1, IOU, PQ
from nuseg.reporting.outcomes import COLOURS, PALETTE, prediction_file, read_outcomes
from nuseg.reporting.row_keys import direction_key, named, named_rows, row_key
from nuseg.support.atomic import atomic_path, write_text
from nuseg.support.pages import data_uri, render_page

INDEX = Path("errors") / "index.html"
LONGEST_SIDE = 1024


def write_error_pages(grid: Grid, rows: Sequence[str] = (), directions: Sequence[str] = ()) -> Path:
    """For the finished runs of the rows and directions named, or else of all. Returns the index."""
    cells = grid.cells()
    pairs = {direction_key(pair): pair for pair in grid.directions()}
    wanted_pairs = named("direction", directions or list(pairs), pairs)
    wanted_rows = named_rows(rows, (cell.row for cell in cells))
    faults = run_faults(grid)
    cells = [
        cell
        for cell in cells
        if (cell.row in wanted_rows or not rows)
        and (cell.source, cell.target) in wanted_pairs
        and cell.run.name not in faults
    ]
    if not cells:
        raise NusegError(
            f"{grid.layout.root} holds no finished run of those rows and directions. Run the "
            "workflow, or give the --recipe, --steps and --results that it was run with."
        )
    targets = {name: open_prepared(grid.layout.dataset(name)) for name in {c.target for c in cells}}
    drawn: set[Path] = set()
    for cell in cells:
        _write_page(grid, cell, targets[cell.target], drawn)
    return write_error_index(grid)


def write_error_index(grid: Grid) -> Path:
    """Links to the pages that are newer than their runs' scores, whichever call drew them."""
    index, runs = grid.layout.root / INDEX, grid.layout.root / "runs"
    pages: dict[str, dict[str, dict[str, str]]] = {}
    for page in sorted(runs.glob("*/*/*/errors.*.html")):
        scores = page.with_name("scores.csv")
        if scores.is_file() and scores.stat().st_mtime <= page.stat().st_mtime:
            direction, _, repeat, _ = page.relative_to(runs).parts
            links = pages.setdefault(direction, {}).setdefault(page.stem.partition(".")[2], {})
            links[repeat] = _address(page, index)
    template = Path(__file__).with_name("error_index.html")
    write_text(index, render_page(template, pages=pages, recipe=grid.recipe_name))
    return index


def _write_page(grid: Grid, cell: Cell, target: DataSet, drawn: set[Path]) -> None:
    samples = {sample.name: sample for sample in target.samples}
    folder, index = grid.layout.run(cell.run), grid.layout.root / INDEX
    page = folder.path / f"errors.{row_key(cell.row)}.html"
    images = [line for line in cell_scores(folder, cell)[0] if line["selection"] == "last"]
    images.sort(key=lambda line: (line[IOU.name], line["image"]))
    for image in images:
        sample = samples.get(image["image"])
        predicted = prediction_file(folder.predictions(cell.readout, "last"), image["image"])
        if not (sample and sample.mask and predicted.is_file()):
            raise NusegError(f"{predicted} or its image is gone. Make {cell.run.name} again.")
        # All runs on a data set share its tissue, which is most of a page's size.
        tissue = index.parent / cell.target / f"{sample.name}.jpg"
        if tissue not in drawn:
            with atomic_path(tissue) as draft:
                _shrunk(Image.fromarray(read_image(sample.image))).save(draft, quality=85)
            drawn.add(tissue)
        image["tissue"] = _address(tissue, page)
        image["errors"] = _embedded(read_outcomes(predicted, sample.mask))
    text = render_page(
        Path(__file__).with_name("errors.html"),
        row=wording.row_name(cell.row),
        direction=wording.direction_name((cell.source, cell.target)),
        repeat=cell.repeat,
        generated=target.generated,
        index=_address(index, page),
        colours=COLOURS,
        metrics=[metric for metric in (IOU, PQ, F1) if metric.name in images[0]],
        images=images,
    )
    write_text(page, text)


def _embedded(outcomes: np.ndarray) -> str:
    picture, saved = Image.fromarray(outcomes), io.BytesIO()
    picture.putpalette(PALETTE.tobytes())
    _shrunk(picture).save(saved, "png")
    return data_uri(saved.getvalue())


def _shrunk(picture: Image.Image) -> Image.Image:
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return picture


def _address(file: Path, page: Path) -> str:
    return quote(os.path.relpath(file, page.parent))
