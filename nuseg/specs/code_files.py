"""Which source files decide a job's result, so that an edit reruns those jobs and no others."""

import ast
import hashlib
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from nuseg.specs.runs import Training
from nuseg.specs.syntax import BASELINES, imports, module_file, parse_source
from nuseg.support.locations import PACKAGE

BUILT_IN_SETS = "nuseg.data.sets.builtin"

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
    "nuseg.data.sets.transfer",
    "nuseg.errors",
    "nuseg.plan",
    "nuseg.specs",
    "nuseg.support",
    "nuseg.training.provenance",
)
# What a method's class says for the tables and for `tune`, and no training reads.
_DESCRIPTIVE = {"label", "citation", "group", "values_to_try"}


def training_code(training: Training) -> list[Path]:
    """The loop, the method, the architecture, and whatever they import."""
    name = training.method
    baseline = f"{BASELINES}.{name}"
    method = baseline if module_file(baseline) else f"nuseg.methods.{name}"
    architecture = architectures()[training.recipe.backbone["architecture"]]
    return imported_files(["nuseg.runs.training", method, architecture])


def scoring_code() -> list[Path]:
    return imported_files(["nuseg.runs.scoring"])


def dataset_code(name: str | None) -> list[Path]:
    """What prepares a built-in data set, with its checksums, or else a user's folder."""
    if name is None:
        readers = ["nuseg.data.sets.folders", "nuseg.data.sets.kirc"]
        return imported_files(["nuseg.data.preparation", *readers])
    files = imported_files(["nuseg.data.preparation", f"{BUILT_IN_SETS}.{name}"])
    return sorted({*files, *_built_in_folder().glob(f"{name}.*")})


def built_in_datasets() -> list[str]:
    return sorted(file.stem for file in _built_in_folder().glob("[!_.]*.py"))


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
    """The files of `modules`, and of all that they import but libraries, even inside a function."""
    skipped = tuple(f"{name}." for name in _INERT)
    files: dict[str, Path | None] = {"nuseg": None}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name in files or f"{name}.".startswith(skipped):
            continue
        # Python runs each package on the way, and the last part may be a mere attribute.
        for module in accumulate(name.split("."), "{}.{}".format):
            if module not in files:
                file = files[module] = module_file(module)
                waiting += [full for _, full in imports(module, file)] if file else []
    return sorted({file for file in files.values() if file})


def code_digest(files: Iterable[Path]) -> str:
    """Changes with what the files do, and not with their comments, layout, folder or age."""
    parts = sorted(f"{file.name} {_digest(file)}" for file in files)
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def _digest(file: Path) -> str:
    if file.suffix != ".py":
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return _digest_of_tree(parse_source(file))


@lru_cache(maxsize=512)
def _digest_of_tree(tree: ast.Module) -> str:
    return hashlib.sha256(repr(_effect(tree)).encode()).hexdigest()


def _effect(node: object, in_method: bool = False) -> object:
    """A syntax tree as plain values. Empty fields are left out, as each Python adds some."""
    if isinstance(node, list):
        return [_effect(item) for item in node if not _only_describes(item, in_method)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return node
    is_method = isinstance(node, ast.ClassDef) and "label" in map(_assigned, node.body)
    parts = [(name, _effect(value, is_method)) for name, value in ast.iter_fields(node) if value]
    return type(node).__name__, [part for part in parts if part[1]]


def _only_describes(node: object, in_method: bool) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (in_method and _assigned(node) in _DESCRIPTIVE)


def _assigned(node: object) -> str:
    return ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else ""


def _built_in_folder() -> Path:
    return PACKAGE.parent / BUILT_IN_SETS.replace(".", "/")
