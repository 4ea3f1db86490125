"""The rows of each table."""

from dataclasses import dataclass, field, replace
from typing import Any

from nuseg.errors import NusegError, unknown_name
from nuseg.specs.catalogue import Card
from nuseg.specs.runs import DEFAULT_BACKBONE

LEADERBOARD = "leaderboard"


@dataclass(frozen=True)
class Row:
    """A method with any changes to it. The first four fields identify it in scores.csv."""

    method: str
    variant: str = ""
    backbone: str = ""
    labelled_pct: int = 0
    label: str = field(default="", compare=False)
    group: str = field(default="", compare=False)
    settings: dict[str, Any] = field(default_factory=dict, compare=False)
    refine: bool = field(default=True, compare=False)
    trained_as: str = field(default="", compare=False)


def table_rows(config: dict[str, Any], cards: dict[str, Card]) -> dict[str, list[Row]]:
    """The leaderboard and Tables 1 and 2 list the methods found; the config adds all else."""
    listed = {
        table: [_listed_row(entry, cards) for entry in entries]
        for table, entries in config["tables"].items()
    }
    plain = {name: _plain_row(card) for name, card in cards.items()}
    ceilings = [plain[name] for name, card in cards.items() if card.group == "ceiling"]
    unsupervised = [plain[name] for name, card in cards.items() if card.target_labels != "required"]
    semi_supervised = [
        replace(plain[name], labelled_pct=percent)
        for percent in config["labelled_pcts"]
        for name, card in cards.items()
        if card.target_labels != "never" and card.group != "ceiling"
    ]
    found = {
        LEADERBOARD: unsupervised + ceilings,
        "table1": unsupervised + ceilings,
        "table2": semi_supervised + ceilings,
    }
    tables = {table: found.get(table, []) + listed.get(table, []) for table in found | listed}
    for table in ("table1", LEADERBOARD):
        tables[table].sort(key=lambda row: list(cards).index(row.method))
    _require_one_meaning([row for rows in tables.values() for row in rows])
    return {table: list(dict.fromkeys(rows)) for table, rows in tables.items()}


def _plain_row(card: Card) -> Row:
    return Row(
        method=card.name,
        labelled_pct=100 if card.group == "ceiling" else 0,
        label=card.label,
        group=card.group,
        trained_as=card.trained_as,
    )


def _listed_row(entry: dict[str, Any], cards: dict[str, Card]) -> Row:
    for name in (entry["method"], entry.get("trained_as", entry["method"])):
        if name not in cards:
            raise unknown_name("method", name, cards)
    if not entry.get("variant") and entry.keys() & {"settings", "refine", "trained_as"}:
        raise NusegError(
            f"A row changes '{entry['method']}' but has no 'variant' to tell it from the method "
            "itself. Give it one."
        )
    card = cards[entry["method"]]
    row = replace(_plain_row(card), **entry)
    if row.labelled_pct and card.target_labels == "never":
        raise NusegError(f"{card.name} uses no target labels. Remove its row's 'labelled_pct'.")
    if not row.labelled_pct and card.target_labels == "required":
        raise NusegError(f"{card.name} needs target labels. Give its row a 'labelled_pct'.")
    return replace(row, backbone="") if row.backbone == DEFAULT_BACKBONE else row


def _require_one_meaning(rows: list[Row]) -> None:
    meanings: dict[Row, tuple[object, ...]] = {}
    for row in rows:
        meaning = (row.settings, row.refine, row.trained_as)
        if meanings.setdefault(row, meaning) != meaning:
            raise NusegError(
                f"Two rows define variant '{row.variant}' of '{row.method}' differently. "
                "Rename one."
            )
