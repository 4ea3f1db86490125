"""Published sets: a study's own files, and all that can be drawn from them without data."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from nuseg.errors import NusegError
from nuseg.reporting.page import write_page
from nuseg.reporting.study import MANIFEST, Study
from nuseg.reporting.table_files import write_table
from nuseg.support.atomic import write_bytes
from nuseg.support.locations import BUNDLED


def publish(study: Study, folder: Path, replace: bool = False) -> None:
    if not study.rows:
        raise NusegError(
            f"No row of the {study.recipe} recipe is finished. Run the workflow first."
        )
    if (folder / "scores.csv").exists() and not replace:
        raise NusegError(f"{folder} already holds published scores. Add --replace to lose them.")
    # Drawn elsewhere first, so that a failure leaves the earlier set whole.
    with TemporaryDirectory() as scratch:
        draft = Path(scratch)
        study.save(draft)
        redraw(draft)
        for drawn in ("tables", "figures") if (folder / MANIFEST).exists() else ():
            shutil.rmtree(folder / drawn, ignore_errors=True)
        for file in filter(Path.is_file, draft.rglob("*")):
            write_bytes(folder / file.relative_to(draft), file.read_bytes())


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


def find_published(root: Path, recipe: str) -> Study | None:
    """The recipe's set under `root`, or else the one that ships with the package."""
    for folder in (root / recipe, BUNDLED / "results" / "published" / recipe):
        if (folder / "scores.csv").is_file():
            return Study.load(folder)
    return None
