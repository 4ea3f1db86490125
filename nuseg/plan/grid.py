"""From the config to the cells of the tables, and the trainings that fill them."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nuseg.errors import unknown_name
from nuseg.plan.config import Config, Pair, leaderboard_pairs_of, pairs_of
from nuseg.plan.rows import LEADERBOARD, Row, table_rows
from nuseg.specs.catalogue import Card, all_cards
from nuseg.specs.layout import Layout
from nuseg.specs.runs import DEFAULT_BACKBONE, Readout, Recipe, Run, Training

REFERENCE = Row("nuseg_uda")


@dataclass(frozen=True)
class Cell:
    """One row, direction and repeat, and the run and readout that give its scores."""

    row: Row
    source: str
    target: str
    repeat: int
    run: Run
    readout: Readout


class Grid:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.recipe_name: str = config["recipe"]
        self.layout = Layout(Path(config["results"]).expanduser() / self.recipe_name)
        self.cards = all_cards()
        recipe = config["recipes"][self.recipe_name]
        self.repeats: int = config["repeats"] or recipe["repeats"]
        self.pairs: list[Pair] = pairs_of(config, self.recipe_name)
        self._all_tables = table_rows(config, self.cards)

    @cached_property
    def tables(self) -> dict[str, list[Row]]:
        """The rows that were asked for. A table may be left with none."""
        asked = self.config["methods"] or self.cards
        return {
            table: [row for row in rows if row.method in asked]
            for table, rows in self._all_tables.items()
        }

    def directions(self, table: str | None = None) -> list[Pair]:
        """The directions of one table, or of all of them."""
        leaderboard = leaderboard_pairs_of(self.config, self.recipe_name)
        if table is None:
            return list(dict.fromkeys(self.pairs + leaderboard))
        return leaderboard if table == LEADERBOARD else self.pairs

    def cells(self, table: str | None = None) -> list[Cell]:
        """The cells of one table, or of all of them, each once."""
        places = dict.fromkeys(
            (row, pair)
            for name in ([table] if table else self.tables)
            for row in self.tables[name]
            for pair in self.directions(name)
        )
        return [self.cell(*place, repeat) for repeat in range(self.repeats) for place in places]

    def runs(self, table: str | None = None) -> dict[str, Run]:
        return {cell.run.name: cell.run for cell in self.cells(table)}

    def runs_behind(self, table: str) -> dict[str, Run]:
        """A table's own runs, and those of the rows that it is compared with."""
        if table == LEADERBOARD or not self.tables[table]:
            return self.runs(table)
        references = {
            cell.run.name: cell.run
            for cell in self.cells("table1")
            if cell.row.group in ("floor", "ceiling") or cell.row == REFERENCE
        }
        return self.runs(table) | references

    def cell(self, row: Row, pair: Pair, repeat: int) -> Cell:
        source, target = pair
        card = self.cards[row.trained_as or row.method]
        sees_target = card.uses_target and not row.trained_as
        name = self._training_name(row)
        seed = seed_of(pair, repeat)
        run = Run(
            name=f"{source}-to-{target}/{name}/repeat{repeat}",
            source=target if row.trained_as else source,
            target=target if sees_target else "",
            labelled_pct=row.labelled_pct if sees_target else 0,
            repeat=repeat,
            split=self.config["split"],
            training=training_for(self.config, card, seed, row.settings, row.backbone),
            readouts=tuple(
                Readout(target, refine) for refine in sorted(self._refining[name] | {row.refine})
            ),
        )
        return Cell(row, source, target, repeat, run, Readout(target, row.refine))

    @cached_property
    def _refining(self) -> defaultdict[str, set[bool]]:
        """Taken from all rows, asked for or not, so that narrowing a run retrains nothing."""
        refining: defaultdict[str, set[bool]] = defaultdict(set)
        for rows in self._all_tables.values():
            for row in rows:
                refining[self._training_name(row)].add(row.refine)
        return refining

    def _training_name(self, row: Row) -> str:
        """Within a direction and repeat, rows that share this name share a run."""
        card = self.cards[row.method]
        parts = [
            row.method,
            row.variant if row.settings or row.trained_as != card.trained_as else "",
            row.backbone,
            f"{row.labelled_pct}pct" if row.labelled_pct and not row.trained_as else "",
        ]
        return ".".join(filter(None, parts))


def seed_of(pair: Pair, repeat: int | str) -> int:
    """From the names alone, so that no other pair in the config moves it. It fits an int32."""
    digest = hashlib.sha256(f"{pair[0]}/{pair[1]}/{repeat}".encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def training_for(
    config: Config,
    card: Card,
    seed: int,
    settings: dict[str, Any] | None = None,
    backbone: str = "",
) -> Training:
    """A method's training under the config's recipe."""
    entry = config["recipes"][config["recipe"]]
    backbone = backbone or DEFAULT_BACKBONE
    if backbone not in entry["backbones"]:
        raise unknown_name("backbone", backbone, entry["backbones"])
    shared = {field.name: entry[field.name] for field in fields(Recipe) if field.name in entry}
    recipe = Recipe(**shared, backbone=entry["backbones"][backbone])
    if config["steps"]:
        recipe = replace(recipe, steps=config["steps"])
    chosen = {
        **entry.get("settings", {}).get(card.name, {}),
        **config["settings"].get(card.name, {}),
        **(settings or {}),
    }
    return Training(card.name, recipe, seed, card.changed(chosen))
