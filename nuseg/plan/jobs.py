"""What the workflow's rules need to know about their jobs, kept here so that tests reach it."""

import hashlib
import json
import shlex
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from nuseg.errors import NusegError
from nuseg.plan.config import dataset_folders
from nuseg.plan.grid import Grid
from nuseg.plan.inventory import inventory
from nuseg.plan.machine import Request
from nuseg.plan.trials import trials_of
from nuseg.specs.code_files import code_digest, dataset_code, reporting_code, training_code
from nuseg.specs.records import differences
from nuseg.specs.runs import Run
from nuseg.support.locations import BUNDLED, PACKAGE

# Tiles are compared by content, so that copying a folder retrains nothing. Slides are too large.
_LARGEST_TILE_BYTES = 64 * 2**20


class Jobs:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.runs = grid.runs()
        self.trials = {trial.run.name: trial.run for trial in trials_of(grid)}
        self.results = grid.layout.root.parent
        self._folders = dataset_folders(grid.config)
        self._code: dict[tuple[str, str], str] = {}

    @cached_property
    def training_request(self) -> Request:
        by_recipe = self.grid.config["resources"]
        return Request(**by_recipe["fast"] | by_recipe.get(self.grid.recipe_name, {}))

    def run(self, name: str) -> Run:
        return self.runs.get(name) or self.trials[name]

    def dataset_source(self, name: str) -> str:
        return folder_argument(self._folders[name]) if name in self._folders else name

    def dataset_state(self, name: str) -> str:
        """Changes with the code that prepares it, and with a user's own images and masks."""
        if name not in self._folders:
            return code_digest(dataset_code(name))
        if not self._folders[name].is_dir():
            raise NusegError(
                f"datasets.{name} is {self._folders[name]}, which is not a folder. "
                "Correct the path, which counts from the working folder."
            )
        return folder_state(self._folders[name], self.results)

    def content(self, paths: Iterable[Path]) -> str:
        """Changes with these files and folders, of those that exist yet."""
        present = [path for path in paths if path.exists()]
        return inventory(present, self.results, _LARGEST_TILE_BYTES)

    def training_state(self, run: Run) -> str:
        key = (run.training.method, run.training.recipe.backbone["architecture"])
        if key not in self._code:
            self._code[key] = code_digest(training_code(run.training))
        return self._code[key]

    def differences(self, run: Run) -> list[str]:
        """In what a finished training's own record departs from this plan."""
        return differences(run, self.grid.layout, self.training_state(run))

    @cached_property
    def reporting_state(self) -> str:
        """Changes with the rows, their labels, the directions, and the code that reports them."""
        grid = self.grid
        asked = grid.config["methods"] or grid.cards
        facts = [
            repr(grid.tables),
            [grid.directions(table) for table in grid.tables],
            [card.citation for name, card in grid.cards.items() if name in asked],
            code_digest(reporting_code()),
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    def encoder_receipts(self, run: Run) -> list[Path]:
        """Files that show the run's pretrained weights to be downloaded."""
        backbone = run.training.recipe.backbone
        if backbone.get("encoder") and backbone.get("pretrained", True):
            return [self.results / "encoders" / f"{backbone['encoder']}.txt"]
        return []

    def splits(self, runs: dict[str, Run]) -> list[Path]:
        names = sorted({name for run in runs.values() for name in run.datasets})
        return [self.grid.layout.split(name) for name in names]


def folder_argument(folder: Path) -> str:
    """What `nuseg fetch` is given. The dot keeps a folder from passing for a built-in set."""
    return str(folder) if folder.is_absolute() else f"./{folder}"


def folder_state(folder: Path, results: Path) -> str:
    return code_digest(dataset_code(None)) + inventory([folder], results, _LARGEST_TILE_BYTES)


def shell_functions(python: str) -> str:
    """Bash that defines `nuseg` and `nuseg_step` to run this copy of the package with `python`."""
    root = shlex.quote(str(_import_root()))
    start = f"PYTHONPATH={root} {shlex.quote(python)} -P -m"
    modules = {"nuseg": "nuseg", "nuseg_step": "nuseg.cli.steps"}
    return "".join(f'{name}() {{ {start} {module} "$@"; }}; ' for name, module in modules.items())


def _import_root() -> Path:
    """A folder to import nuseg from, and no other package.

    An installed copy's own folder would shadow the conda environment with all its neighbours.
    """
    if PACKAGE.parent == BUNDLED:
        return BUNDLED
    folder = Path(".snakemake", "nuseg", hashlib.sha256(bytes(PACKAGE)).hexdigest()[:12]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / "nuseg").symlink_to(PACKAGE, target_is_directory=True)
    return folder
