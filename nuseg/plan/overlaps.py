"""Keeps a user's files out of the workflow's outputs, which Snakemake deletes before each job."""

import os
from collections.abc import Iterator
from pathlib import Path

from nuseg.data.sets.ownership import require_ours
from nuseg.errors import NusegError
from nuseg.plan.config import dataset_folders
from nuseg.plan.grid import Grid
from nuseg.plan.slide_jobs import SlideJobs


def require_apart(grid: Grid) -> None:
    """Refuse a plan in which a data set, model, slide or method overlaps an output."""
    results, slides = grid.layout.root.parent, SlideJobs(grid.config["slides"])
    prepared = [grid.layout.dataset(name) for pair in grid.directions() for name in pair]
    # Other recipes' folders count too, since the next call may run one of those.
    written = [results / name for name in ("encoders", "logs", *grid.config["recipes"])]
    outputs = {place: path for path in prepared + written for place in _places(path)}
    marks = slides.marks.resolve()

    for what, path in _users_paths(grid, slides):
        for place in _places(path):
            for output_place, output in outputs.items():
                if place.is_relative_to(output_place) or output_place.is_relative_to(place):
                    raise _overlap(what, path, output, "`results`")
            if place.is_relative_to(marks):
                raise _overlap(what, path, slides.marks, "slides.out")
    for folder in dict.fromkeys(prepared):
        require_ours(
            folder, "The workflow replaces that folder. Move them, or set `results` to another."
        )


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
