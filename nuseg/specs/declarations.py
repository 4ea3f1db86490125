"""What a class declares, inherited attributes included, read from its source."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError
from nuseg.specs.syntax import imports, module_file, parse_source

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Attribute:
    """One name bound in a class's body. Only a plain assignment has an `expression`."""

    name: str
    file: Path
    line: int
    expression: ast.expr | None = None
    annotation: str = ""

    def literal(self) -> Any:
        """The value, or an error: a parent's in its place would misdescribe what runs."""
        try:
            return ast.literal_eval(self.expression or ast.Pass())
        except (ValueError, TypeError) as error:
            raise NusegError(
                f"{self.file}, line {self.line}: '{self.name}' is not given as a plain value, so "
                "it cannot be read without running the file. Write the value out, such as 0.01 "
                "for 1 / 100. If it is no setting, give it a new name and no annotation."
            ) from error


def attributes(definition: ast.ClassDef, file: Path) -> list[Attribute]:
    """Those of the class's own body, in order."""
    return [found for statement in definition.body for found in _bound_by(statement, file)]


def lineage(module: str, name: str) -> list[tuple[str, list[Attribute]]]:
    """A class and its ancestors, oldest first, each as its full name and its attributes."""
    kind = _stand_in(f"{module}.{name}", {}, ())
    ancestors = reversed(kind.__mro__[:-1]) if kind else ()
    return [(ancestor.__name__, vars(ancestor)["declared"]) for ancestor in ancestors]


def _stand_in(name: str, made: dict[str, type], path: tuple[str, ...]) -> type | None:
    """An empty class with the same ancestry, so that Python itself orders several parents.

    There is none for a library's class, or one that is not defined by a plain `class` statement.
    """
    module, _, last = name.rpartition(".")
    file = module_file(module) if module and name not in path else None
    if name in made or file is None:
        return made.get(name)
    body = parse_source(file).body
    found = [node for node in body if isinstance(node, ast.ClassDef) and node.name == last]
    if not found:
        imported = _imported_as(last, module, file)
        return _stand_in(imported, made, (*path, name)) if imported else None

    parents = [ast.unparse(base) for base in found[-1].bases]
    parents = [_imported_as(parent, module, file) or f"{module}.{parent}" for parent in parents]
    bases = [_stand_in(parent, made, (*path, name)) for parent in parents]
    try:
        declared = attributes(found[-1], file)
        made[name] = type(name, tuple(filter(None, bases)), {"declared": declared})
    except TypeError as error:
        raise NusegError(
            f"{file}: Python cannot order the parents of {last}. Swap them."
        ) from error
    return made[name]


def _imported_as(dotted: str, module: str, file: Path) -> str:
    """The full name of `dotted`, if an import of the module binds it or its start."""
    for bound, full in reversed(imports(module, file)):
        if f"{dotted}.".startswith(f"{bound}."):
            return full + dotted.removeprefix(bound)
    return ""


def _bound_by(node: ast.AST, file: Path, plain: bool = True) -> Iterator[Attribute]:
    match node:
        case ast.AnnAssign(value=None) | ast.Lambda() | ast.comprehension():
            return
        case ast.AnnAssign(target=ast.Name(id=name), value=value):
            annotation = ast.unparse(node.annotation)
            yield Attribute(name, file, node.lineno, value if plain else None, annotation)
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if plain:
            yield Attribute(name, file, node.lineno, value)
        case ast.Name(id=name, ctx=ast.Store()):
            yield Attribute(name, file, node.lineno)
        case _ if isinstance(node, _DEFINITIONS):
            yield Attribute(node.name, file, node.lineno)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bound_by(child, file, plain=False)
