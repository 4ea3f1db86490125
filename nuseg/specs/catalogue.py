"""The methods on offer, read from their source without running it, so that no torch is loaded."""

import ast
import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError, unknown_name
from nuseg.support.locations import PACKAGE, baseline_folders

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

    @property
    def outside(self) -> bool:
        """Whether this is a program with a rule of its own, which nuseg only scores."""
        return self.file.suffix == ".smk"

    def changed(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of `settings` that differ from the defaults, once names and types are checked."""
        for name, value in settings.items():
            if name not in self.defaults:
                raise unknown_name(f"setting of {self.name}:", name, self.defaults)
            default = self.defaults[name]
            # YAML has no tuples, and people write 0 for 0.0.
            kinds = (type(value), type(default))
            if kinds[0] is not kinds[1] and kinds not in ((int, float), (list, tuple)):
                raise NusegError(
                    f"Setting '{name}' of {self.name} is {value!r}. Give a value like {default!r}."
                )
        return {name: value for name, value in settings.items() if value != self.defaults[name]}


def catalogue() -> dict[str, Card]:
    """Every method by name, in the order of the tables' rows."""
    files = _baseline_files(".py")
    for file in OWN_METHODS.glob("[!_.]*.py"):
        if file != BASE_FILE and _method_class(parse_source(file)):
            if file.stem in files:
                raise NusegError(f"{files[file.stem]} has a built-in method's name. Rename it.")
            files[file.stem] = file
    return _in_table_order(_read_card(file, files) for file in files.values())


def outside_programs() -> dict[str, Card]:
    """The programs that have a rule of their own, each in a file baselines/NAME.smk."""
    return _in_table_order(map(_read_outside_card, _baseline_files(".smk").values()))


def all_cards() -> dict[str, Card]:
    """Methods and outside programs: all that a table can have a row for."""
    return _in_table_order([*catalogue().values(), *outside_programs().values()])


def _in_table_order(cards: Iterable[Card]) -> dict[str, Card]:
    by_name: dict[str, Card] = {}
    for card in sorted(cards, key=lambda card: (GROUPS.index(card.group), _year(card), card.name)):
        if card.name in by_name:
            raise NusegError(
                f"{card.file} and {by_name[card.name].file} are both named '{card.name}'. Rename "
                "one, or start its name with '_' if it is a script that the other runs."
            )
        by_name[card.name] = card
    return by_name


def find_method(name: str) -> Card:
    cards = catalogue()
    if name not in cards:
        raise unknown_name("method", name, cards)
    return cards[name]


def parse_source(file: Path) -> ast.Module:
    """The syntax tree of a Python file, shared between callers while the file is unchanged."""
    try:
        return _parse(file.read_bytes())
    except SyntaxError as error:
        raise NusegError(f"{file}, line {error.lineno}: {error.msg}.") from error


@lru_cache(maxsize=512)
def _parse(source: bytes) -> ast.Module:
    return ast.parse(source)


def _baseline_files(suffix: str) -> dict[str, Path]:
    files = [f for folder in reversed(baseline_folders()) for f in folder.glob(f"[!_.]*{suffix}")]
    for file in files:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", file.stem):
            raise NusegError(f"{file}: name a method's file in lower-case letters, digits and '_'.")
    return {file.stem: file for file in files}


def _read_outside_card(file: Path) -> Card:
    """Comments `# label: ...` and `# citation: ...` in the file describe its row."""
    text = file.read_text("utf-8-sig", "replace")
    facts = dict(re.findall(r"^# *(label|citation): *(.*?) *$", text, re.MULTILINE))
    return Card(
        name=file.stem,
        file=file,
        class_name="",
        label=facts.get("label") or file.stem,
        citation=facts.get("citation", ""),
        group="modern",
        uses_target=True,
        target_labels="never",
        trained_as="",
        defaults={},
    )


def _read_card(file: Path, files: dict[str, Path]) -> Card:
    definition = _method_class(parse_source(file))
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
    module = parse_source(file)
    definition = _method_class(module)
    assert definition is not None
    facts: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    if file != BASE_FILE:
        facts, settings = _attributes(_parent_file(module, definition, files), files)
    for name, value, annotation in _assignments(definition):
        is_setting = name in settings or (annotation and "ClassVar" not in annotation)
        kind = settings if is_setting and name not in facts else facts
        with contextlib.suppress(ValueError):
            kind[name] = ast.literal_eval(value)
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


def _year(card: Card) -> str:
    years = re.findall(r"\b(?:19|20)\d\d\b", card.citation)
    return years[0] if years else "9999"
