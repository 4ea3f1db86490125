"""Python source read without running it: a module's file, its syntax tree and its imports."""

import ast
import sys
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from nuseg.errors import NusegError
from nuseg.support.locations import PACKAGE, baseline_folders

# All baseline folders form one package, so that `from .cellseg_uda import ...` works in any.
BASELINES = "nuseg.baselines"


def parse_source(file: Path) -> ast.Module:
    """The syntax tree of a Python file, shared between callers while the file is unchanged."""
    try:
        return _parse(file.read_bytes())
    except SyntaxError as error:
        raise NusegError(f"{file}, line {error.lineno or 1}: {error.msg}.") from error
    except (OSError, ValueError) as error:
        raise NusegError(f"Cannot read {file}: {error}. Restore it, or remove it.") from error


def module_file(module: str) -> Path | None:
    """The file of a module of nuseg, of the baselines, or of the user's own. A library has none."""
    top, _, inner = module.partition(".")
    if module.startswith(f"{BASELINES}."):
        roots, inner = baseline_folders(), module.removeprefix(f"{BASELINES}.")
    else:
        roots = [PACKAGE] if top == "nuseg" else _own_code(top)
    places = [root / inner.replace(".", "/") for root in roots]
    files = (file for p in places for file in (p / "__init__.py", p.with_name(f"{p.name}.py")))
    return next((file for file in files if file.is_file()), None)


def imports(module: str, file: Path) -> list[tuple[str, str]]:
    """Each import in a module, even inside a function: the name it binds, and its full name."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    return _imports(parse_source(file), package)


@lru_cache(maxsize=512)
def _parse(source: bytes) -> ast.Module:
    return ast.parse(source)


@lru_cache(maxsize=512)
def _imports(source: ast.Module, package: str) -> list[tuple[str, str]]:
    return [found for node in ast.walk(source) for found in _imported(node, package)]


def _imported(node: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
        module = ".".join(filter(None, [anchor, node.module]))
        yield from ((alias.asname or alias.name, f"{module}.{alias.name}") for alias in node.names)


def _own_code(top: str) -> list[Path]:
    """Where a package that is installed as editable, or lies in the checkout, would be loaded."""
    standard = top in (*sys.stdlib_module_names, "__main__", "")
    spec = None if standard else find_spec(top)
    if spec is None:
        return []
    single = [Path(spec.origin).with_suffix("")] if spec.origin and spec.has_location else []
    places = list(map(Path, spec.submodule_search_locations or ())) or single
    return [p for p in places if {"site-packages", "dist-packages"}.isdisjoint(p.parts)]
