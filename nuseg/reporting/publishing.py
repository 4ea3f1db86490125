"""Published sets: a study's own files, and all that can be drawn from them without data."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from nuseg.errors import NusegError
from nuseg.reporting.page import write_page
from nuseg.reporting.study import MANIFEST, Study
from nuseg.reporting.table_files import write_table
from nuseg.specs.layout import Layout
from nuseg.support.atomic import write_bytes
from nuseg.support.locations import BUNDLED


def publish(study: Study, results: Path, folder: Path, replace: bool = False) -> None:
    """With the trials in `results` or, if there are none, those that `folder` already holds."""
    if not study.rows:
        raise NusegError(
            f"No row of the {study.recipe} recipe is finished. Run the workflow first."
        )
    if (folder / "scores.csv").exists() and not replace:
        raise NusegError(f"{folder} already holds published scores. Add --replace to lose them.")
    with _draft_of(folder) as draft:
        study.save(draft)
        _copy_trials(results if Layout(results).choices.is_file() else folder, draft)


def publish_trials(results: Path, folder: Path, replace: bool = False) -> None:
    """Add a recipe's trials to its published set, whose scores stay as they are."""
    if not Layout(results).choices.is_file():
        raise NusegError(f"{results} holds no trials. Run `snakemake tune` first.")
    if not (folder / MANIFEST).is_file():
        raise NusegError(f"{folder} holds no published scores. Run `nuseg report publish` first.")
    if Layout(folder).choices.exists() and not replace:
        raise NusegError(f"{folder} already holds published trials. Add --replace to lose them.")
    with _draft_of(folder) as draft:
        shutil.copytree(folder, draft, dirs_exist_ok=True)
        _copy_trials(results, draft)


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


def _copy_trials(results: Path, draft: Path) -> None:
    layout = Layout(results)
    for file in filter(Path.is_file, (layout.trials, layout.choices)):
        write_bytes(draft / file.relative_to(results), file.read_bytes())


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
