"""Which source files decide a job's result, so that an edit reruns those jobs and no others."""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from nuseg.specs.catalogue import parse_source
from nuseg.specs.runs import Training
from nuseg.support.locations import PACKAGE, baseline_folders

BASELINES = "nuseg.baselines"

# These change no result: they move files, keep records or word messages, or what they decide
# reaches a job as its parameters.
_INERT = (
    "nuseg.cli",
    "nuseg.data.checks",
    "nuseg.data.sets.cache",
    "nuseg.data.sets.downloads",
    "nuseg.data.sets.opening",
    "nuseg.data.sets.ownership",
    "nuseg.data.sets.survey",
    "nuseg.errors",
    "nuseg.plan",
    "nuseg.specs",
    "nuseg.support",
    "nuseg.training.provenance",
)


def training_code(training: Training) -> list[Path]:
    """The loop, the method, the architecture, and whatever they import."""
    name = training.method
    method = f"{BASELINES}.{name}" if _file_of(f"{BASELINES}.{name}") else f"nuseg.methods.{name}"
    architecture = architectures()[training.recipe.backbone["architecture"]]
    return imported_files(["nuseg.runs.training", method, architecture])


def scoring_code() -> list[Path]:
    return imported_files(["nuseg.runs.scoring"])


def reporting_code() -> list[Path]:
    """With the templates and the paper's figures, which no import names."""
    folders = (PACKAGE / "reporting", PACKAGE / "support" / "templates")
    files = (file for folder in folders for file in folder.rglob("[!.]*"))
    kinds = {".py", ".html", ".css", ".csv", ".tex"}
    return sorted(
        [PACKAGE / "support" / "pages.py", *(file for file in files if file.suffix in kinds)]
    )


def architectures() -> dict[str, str]:
    """Each architecture's module, read without importing torch."""
    table = next(
        node.value
        for node in parse_source(PACKAGE / "networks" / "backbones.py").body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "ARCHITECTURES"
    )
    return {name: module for name, (module, _) in ast.literal_eval(table).items()}


def imported_files(modules: Iterable[str]) -> list[Path]:
    """The files of `modules` and of all of nuseg that they import, even inside a function."""
    skipped = tuple(f"{name}." for name in _INERT)
    files: dict[str, Path | None] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in files and not f"{module}.".startswith(skipped):
            file = files[module] = _file_of(module)
            if file:
                waiting += _imports(parse_source(file), module.rpartition(".")[0])
    return sorted(file for file in files.values() if file)


@lru_cache(maxsize=512)
def _imports(source: ast.Module, package: str) -> list[str]:
    return [name for name in _imported_names(source, package) if name.startswith("nuseg.")]


def _imported_names(source: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(source):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [anchor, node.module]))
            yield module
            # In `from a import b`, b may be a module itself.
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _file_of(module: str) -> Path | None:
    if module.startswith(f"{BASELINES}."):
        folders, inner = baseline_folders(), module.removeprefix(f"{BASELINES}.")
    else:
        folders, inner = [PACKAGE], module.removeprefix("nuseg.")
    files = (folder / f"{inner.replace('.', '/')}.py" for folder in folders)
    return next((file for file in files if file.is_file()), None)
