"""Published sets: a study's own files, and all that can be drawn from them without data."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from nuseg.errors import NusegError
from nuseg.reporting.page import write_page
from nuseg.reporting.study import MANIFEST, Study
from nuseg.reporting.table_files import write_table
from nuseg.reporting.tuning import Tuning
from nuseg.specs.layout import Layout
from nuseg.support.atomic import write_bytes, write_text
from nuseg.support.locations import BUNDLED


def publish(study: Study, results: Path, folder: Path, replace: bool = False) -> None:
    """With the trials in `results`, and those of other methods that `folder` already holds."""
    if not study.rows:
        raise NusegError(
            f"No row of the {study.recipe} recipe is finished. Run the workflow first."
        )
    if (folder / "scores.csv").exists() and not replace:
        raise NusegError(
            f"{folder} already holds published scores. Give --add to keep them beside the new "
            "rows, or --replace to lose them."
        )
    with _draft_of(folder) as draft:
        study.save(draft)
        _merge_trials(folder, results, draft)


def publish_trials(results: Path, folder: Path, replace: bool = False) -> None:
    """Add a recipe's trials to its published set, whose scores stay as they are."""
    if not Layout(results).choices.is_file():
        raise NusegError(f"{results} holds no trials. Run `snakemake tune` first.")
    if not (folder / MANIFEST).is_file():
        raise NusegError(f"{folder} holds no published scores. Run `nuseg report publish` first.")
    published, new = (Tuning.load(root).choices for root in (folder, results))
    if (again := sorted(published.keys() & new.keys())) and not replace:
        raise NusegError(
            f"{folder} already holds the trials of {', '.join(again)}. Add --replace to lose them."
        )
    with _draft_of(folder) as draft:
        shutil.copytree(folder, draft, dirs_exist_ok=True)
        _merge_trials(folder, results, draft)


@contextmanager
def _draft_of(folder: Path) -> Iterator[Path]:
    """A set is drawn elsewhere first, so that a failure leaves the earlier one whole."""
    with TemporaryDirectory() as scratch:
        draft = Path(scratch)
        yield draft
        redraw(draft)
        for drawn in ("tables", "figures") if (folder / MANIFEST).exists() else ():
            shutil.rmtree(folder / drawn, ignore_errors=True)
        for file in filter(Path.is_file, draft.rglob("*")):
            write_bytes(folder / file.relative_to(draft), file.read_bytes())


def _merge_trials(published: Path, results: Path, draft: Path) -> None:
    """A method's lines in `results` replace its published ones, and other methods keep theirs."""
    old, new, merged = map(Layout, (published, results, draft))
    _merge_lines([old.trials, new.trials], merged.trials)
    _merge_lines([old.choices, new.choices], merged.choices)


def _merge_lines(sources: list[Path], merged: Path) -> None:
    kept = pd.DataFrame({"method": []})
    for source in filter(Path.is_file, sources):
        lines = pd.read_csv(source, dtype=str, keep_default_na=False)
        kept = pd.concat([kept[~kept.method.isin(lines.method)], lines])
    if len(kept):
        write_text(merged, kept.to_csv(index=False, lineterminator="\n"))


def redraw(folder: Path) -> None:
    """Remake a published set's tables, plots and report from its scores."""
    from nuseg.reporting.drawing import write_figures
    from nuseg.reporting.plots import plots

    study = Study.load(folder)
    for table in study.tables:
        write_table(study, table, folder / "tables")
    write_figures(study, plots(study), folder / "figures")
    write_page(study, folder, is_published=True)


def published_sets(root: Path) -> list[Path]:
    return sorted(file.parent for file in root.glob("*/scores.csv"))


def find_published(root: Path, recipe: str) -> Path | None:
    """The recipe's set under `root`, or else the one that ships with the package."""
    folders = (root / recipe, BUNDLED / "results" / "published" / recipe)
    return next((folder for folder in folders if (folder / "scores.csv").is_file()), None)
