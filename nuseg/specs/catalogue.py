"""The methods on offer, read from their source without running it, so that no torch is loaded."""

import ast
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError, unknown_name
from nuseg.specs.declarations import Attribute, attributes, lineage
from nuseg.specs.syntax import BASELINES, parse_source
from nuseg.support.locations import PACKAGE, baseline_folders

OWN_METHODS = PACKAGE / "methods"
BASE_CLASS = "nuseg.methods.base.Method"
GROUPS = ("floor", "baseline", "paper", "modern", "ours", "ceiling")
TARGET_LABELS = ("never", "optional", "required")
FACTS = (
    "label",
    "citation",
    "group",
    "uses_target",
    "target_labels",
    "trained_as",
    "values_to_try",
)


@dataclass(frozen=True)
class Card:
    """What a method's class says of itself; `nuseg.methods.base.Method` explains each field."""

    name: str
    file: Path
    class_name: str = ""
    label: str = ""
    citation: str = ""
    group: str = "modern"
    uses_target: bool = True
    target_labels: str = "never"
    trained_as: str = ""
    values_to_try: dict[str, list[Any]] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def outside(self) -> bool:
        """Whether this is a program with a rule of its own, which nuseg only scores."""
        return self.file.suffix == ".smk"

    @property
    def module(self) -> str:
        return _module_of(self.file)

    def changed(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of `settings` that differ from the defaults, once names and types are checked."""
        checked = {name: self.checked(name, value) for name, value in settings.items()}
        return {k: value for k, value in checked.items() if value != as_json(self.defaults[k])}

    def checked(self, name: str, value: Any) -> Any:
        """A setting's value in its default's type, so that 0 and 0.0 plan the same run."""
        if name not in self.defaults:
            raise unknown_name(f"setting of {self.name}:", name, self.defaults)
        default, given = as_json(self.defaults[name]), as_json(value)
        if type(default) is float and type(given) is int:
            return float(given)
        if type(default) is int and type(given) is float and given.is_integer():
            return int(given)
        if given is NotImplemented or (default is not None and type(given) is not type(default)):
            raise NusegError(
                f"Setting '{name}' of {self.name} is {value!r}. Give a value like {default!r}."
            )
        return given


def as_json(value: Any) -> Any:
    """`value` as a job receives it, with lists for tuples, or NotImplemented if none could."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except TypeError, ValueError:
        return NotImplemented


def catalogue() -> dict[str, Card]:
    """Every method by name, in the order of the tables' rows."""
    return _in_table_order(map(_read_card, _well_named(method_files().values())))


def outside_programs() -> dict[str, Card]:
    """The programs that have a rule of their own, each in a file baselines/NAME.smk."""
    return _in_table_order(map(_read_outside_card, _well_named(_baseline_files(".smk").values())))


def all_cards() -> dict[str, Card]:
    """Methods and outside programs: all that a table can have a row for."""
    return _in_table_order([*catalogue().values(), *outside_programs().values()])


def find_method(name: str) -> Card:
    """Reads no other method's file, so that a fault in one stops no other."""
    files = method_files()
    if name not in files:
        raise unknown_name("method", name, files)
    return _read_card(files[name])


def method_files() -> dict[str, Path]:
    files = _baseline_files(".py")
    for file in OWN_METHODS.glob("[!_.]*.py"):
        if file.stem != "base" and _labelled_classes(file):
            if file.stem in files:
                raise NusegError(f"{files[file.stem]} has a built-in method's name. Rename it.")
            files[file.stem] = file
    return files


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


def _baseline_files(suffix: str) -> dict[str, Path]:
    folders = reversed(baseline_folders())
    return {file.stem: file for folder in folders for file in folder.glob(f"[!_.]*{suffix}")}


def _well_named(files: Iterable[Path]) -> Iterable[Path]:
    for file in files:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", file.stem):
            raise NusegError(f"{file}: name a method's file in lower-case letters, digits and '_'.")
        yield file


def _module_of(file: Path) -> str:
    return f"{'nuseg.methods' if file.parent == OWN_METHODS else BASELINES}.{file.stem}"


def _read_outside_card(file: Path) -> Card:
    """Comments `# label: ...` and `# citation: ...` in the file describe its row."""
    text = file.read_text("utf-8-sig", "replace")
    facts = dict(re.findall(r"^# *(label|citation): *(.*?) *$", text, re.MULTILINE))
    label, citation = facts.get("label") or file.stem, facts.get("citation", "")
    return Card(file.stem, file, label=label, citation=citation)


def _read_card(file: Path) -> Card:
    name = _method_class(file)
    ancestors = lineage(_module_of(file), name)
    if BASE_CLASS not in dict(ancestors):
        raise NusegError(
            f"{file}: the parents of {name} cannot be followed to {BASE_CLASS} without running "
            "the file. Import its parent by name, as in `from .cellseg_uda import CellSegUDA`."
        )
    declared = [attribute for _, own in ancestors for attribute in own]
    latest = {attribute.name: attribute for attribute in declared}
    shared = {a.name for a in declared if "ClassVar" in a.annotation}
    settings = [a.name for a in declared if a.annotation and "ClassVar" not in a.annotation]
    # What the base class declares as no setting stays none, however a method annotates it.
    shared &= {attribute.name for attribute in dict(ancestors)[BASE_CLASS]}
    card = Card(
        file.stem,
        file,
        name,
        defaults={key: _default(latest[key]) for key in settings if key not in shared},
        **{key: latest[key].literal() for key in FACTS},
    )
    try:
        _require_sound(card)
    except NusegError as error:
        raise NusegError(f"{file}: {error}") from error
    return card


def _default(setting: Attribute) -> Any:
    value = setting.literal()
    if as_json(value) is NotImplemented:
        raise NusegError(
            f"{setting.file}, line {setting.line}: config.yaml could not hold the setting "
            f"'{setting.name}'. Make it a finite number, text, True, False, or a list of those."
        )
    return value


def _require_sound(card: Card) -> None:
    blank = Card(card.name, card.file)
    for key in FACTS:
        value, kind = getattr(card, key), type(getattr(blank, key))
        if type(value) is not kind:
            raise NusegError(f"'{key}' is {value!r}. Give a {kind.__name__}.")
    for key, known in (("group", GROUPS), ("target_labels", TARGET_LABELS)):
        if getattr(card, key) not in known:
            raise unknown_name(key, getattr(card, key), known)
    if card.trained_as and card.trained_as not in method_files():
        raise unknown_name("trained_as", card.trained_as, method_files())
    for name, values in card.values_to_try.items():
        if not isinstance(values, list | tuple):
            raise NusegError(f"values_to_try has {values!r} for '{name}'. Give a list of values.")
        for value in values:
            card.checked(name, value)


def _method_class(file: Path) -> str:
    names = _labelled_classes(file)
    if not names:
        raise NusegError(
            f"{file} defines no method. It needs a subclass of {BASE_CLASS} with "
            "a `label`. Start the file's name with '_' if it holds something else."
        )
    if len(names) > 1:
        raise NusegError(
            f"{file} gives a `label` to {' and '.join(names)}, and a file is one method. "
            "Give each its own file, or remove the label of one that is only a parent."
        )
    return names[0]


def _labelled_classes(file: Path) -> list[str]:
    return [
        node.name
        for node in parse_source(file).body
        if isinstance(node, ast.ClassDef)
        and node.bases
        and any(attribute.name == "label" for attribute in attributes(node, file))
    ]


def _year(card: Card) -> str:
    years = re.findall(r"\b(?:19|20)\d\d\b", card.citation)
    return years[0] if years else "9999"
