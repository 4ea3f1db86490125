"""The methods on offer, read from their source without running it, so that no torch is loaded."""

import ast
import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError, unknown_name
from nuseg.locations import PACKAGE, baseline_folders

OWN_METHODS = PACKAGE / "methods"
BASE_FILE = OWN_METHODS / "base.py"
GROUPS = ("floor", "baseline", "paper", "modern", "ours", "ceiling")
TARGET_LABELS = ("never", "optional", "required")


@dataclass(frozen=True)
class Card:
    """What a method's class says of itself; `nuseg.methods.base.Method` explains each field."""

    name: str
    file: Path
    class_name: str
    label: str
    citation: str
    group: str
    uses_target: bool
    target_labels: str
    trained_as: str
    defaults: dict[str, Any]


def catalogue() -> dict[str, Card]:
    """Every method by name, in the order of the tables' rows."""
    files = {
        file.stem: file
        for folder in reversed(baseline_folders())
        for file in folder.glob("[!_.]*.py")
    }
    for file in OWN_METHODS.glob("[!_.]*.py"):
        if file != BASE_FILE and _method_class(_parse(file)):
            files[file.stem] = file
    cards = [_read_card(file, files) for file in files.values()]
    cards.sort(key=lambda card: (GROUPS.index(card.group), _year(card), card.name))
    return {card.name: card for card in cards}


def find_method(name: str) -> Card:
    cards = catalogue()
    if name not in cards:
        raise unknown_name("method", name, cards)
    return cards[name]


def _read_card(file: Path, files: dict[str, Path]) -> Card:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", file.stem):
        raise NusegError(f"{file}: name a method's file in lower-case letters, digits and '_'.")
    definition = _method_class(_parse(file))
    if definition is None:
        raise NusegError(
            f"{file} defines no method. It needs a subclass of nuseg.methods.base.Method with "
            "a `label`. Start the file's name with '_' if it holds something else."
        )
    facts, defaults = _attributes(file, files)
    for key, known in (("group", GROUPS), ("target_labels", TARGET_LABELS)):
        if facts[key] not in known:
            raise NusegError(f"{file}: {unknown_name(key, facts[key], known)}")
    keys = ("label", "citation", "group", "uses_target", "target_labels", "trained_as")
    return Card(
        name=file.stem,
        file=file,
        class_name=definition.name,
        defaults=defaults,
        **{key: facts[key] for key in keys},
    )


def _attributes(file: Path, files: dict[str, Path]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A method's literal attributes, inherited ones included: plain facts, annotated settings."""
    module = _parse(file)
    definition = _method_class(module)
    assert definition is not None
    facts: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    if file != BASE_FILE:
        facts, settings = _attributes(_parent_file(module, definition, files), files)
    for name, value, annotation in _assignments(definition):
        is_setting = name in settings or (annotation and "ClassVar" not in annotation)
        with contextlib.suppress(ValueError):
            (settings if is_setting and name not in facts else facts)[name] = ast.literal_eval(
                value
            )
    return facts, settings


def _parent_file(module: ast.Module, definition: ast.ClassDef, files: dict[str, Path]) -> Path:
    bases = {ast.unparse(base) for base in definition.bases}
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and bases & {a.asname or a.name for a in node.names}:
            stem = (node.module or "").rpartition(".")[2]
            if stem in files:
                return files[stem]
    return BASE_FILE


def _method_class(module: ast.Module) -> ast.ClassDef | None:
    for node in module.body:
        if isinstance(node, ast.ClassDef) and any(a[0] == "label" for a in _assignments(node)):
            return node
    return None


def _assignments(definition: ast.ClassDef) -> list[tuple[str, ast.expr, str]]:
    found = []
    for node in definition.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                found.append((name, value, ""))
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                found.append((name, value, ast.unparse(node.annotation)))
    return found


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise NusegError(f"{file}, line {error.lineno}: {error.msg}.") from error


def _year(card: Card) -> str:
    years = re.findall(r"\b(?:19|20)\d\d\b", card.citation)
    return years[0] if years else "9999"
