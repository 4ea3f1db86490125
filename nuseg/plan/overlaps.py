"""Keeps a user's files out of the workflow's outputs, which Snakemake deletes before each job."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nuseg.data.sets.ownership import require_ours
from nuseg.errors import NusegError
from nuseg.plan.config import dataset_folders, paired_datasets
from nuseg.plan.grid import Grid
from nuseg.plan.slide_jobs import SlideJobs


def require_apart(grid: Grid) -> None:
    """Refuse a plan in which a data set, model, slide or method overlaps an output."""
    slides = SlideJobs(grid.config["slides"])
    _require_outside_outputs(grid, _users_paths(grid, slides))
    for folder in _prepared(grid):
        require_ours(
            folder, "The workflow replaces that folder. Move them, or set `results` to another."
        )


def require_inputs_apart(grid: Grid, inputs: Iterable[Path]) -> None:
    """The same for the files that outside programs' rules read and no rule writes."""
    _require_outside_outputs(grid, [("An outside method's input", path) for path in inputs])


def _prepared(grid: Grid) -> list[Path]:
    """Other recipes' data sets count too, since the next call may run one of those."""
    return [grid.layout.dataset(name) for name in paired_datasets(grid.config)]


def _require_outside_outputs(grid: Grid, paths: Iterable[tuple[str, Path]]) -> None:
    results, marks = grid.layout.root.parent, SlideJobs(grid.config["slides"]).marks
    written = [results / name for name in ("encoders", "logs", *grid.config["recipes"])]
    outputs = None
    for what, path in paths:
        outputs = outputs or {at: out for out in _prepared(grid) + written for at in _places(out)}
        for place in _places(path):
            for output_place, output in outputs.items():
                if place.is_relative_to(output_place) or output_place.is_relative_to(place):
                    raise _overlap(what, path, output, "`results`")
            if place.is_relative_to(marks.resolve()):
                raise _overlap(what, path, marks, "slides.out")


def _users_paths(grid: Grid, slides: SlideJobs) -> Iterator[tuple[str, Path]]:
    for name, folder in dataset_folders(grid.config).items():
        yield f"datasets.{name}", folder
    if grid.config["slides"]["model"]:
        yield "slides.model", slides.model
    for path in slides.inputs:
        yield "slides.inputs", path
    for card in grid.cards.values():
        yield f"The method {card.name}", card.file
    for path in Path("baselines").glob("*/"):
        yield "A method's folder", path
    if mirror := os.environ.get("NUSEG_DATA_MIRROR"):
        yield "NUSEG_DATA_MIRROR", Path(mirror).expanduser()


def _places(path: Path) -> set[Path]:
    """Where `path` really is, and where every link below it leads."""
    places, waiting = {path.resolve()}, [path]
    while waiting:
        for parent, folders, files in os.walk(waiting.pop()):
            for name in folders + files:
                link = Path(parent, name)
                if link.is_symlink() and (target := Path(os.path.realpath(link))) not in places:
                    places.add(target)
                    waiting.append(target)
    return places


def _overlap(what: str, path: Path, output: Path, setting: str) -> NusegError:
    return NusegError(
        f"{what} is {path}, which overlaps {output}, by itself or through a link. The workflow "
        f"deletes and rewrites what is there. Keep your files elsewhere, or change {setting}."
    )
