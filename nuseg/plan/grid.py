"""From the config to the cells of the tables, and the trainings that fill them."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nuseg.errors import unknown_name
from nuseg.plan.config import Config, Pair, pairs_of
from nuseg.plan.rows import Row, table_rows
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

    def cells(self, table: str | None = None) -> list[Cell]:
        """The cells of one table, or of all of them."""
        rows = self.tables[table] if table else _distinct_rows(self.tables)
        return [
            self.cell(row, pair, repeat)
            for repeat in range(self.repeats)
            for row in rows
            for pair in self.pairs
        ]

    def runs(self, table: str | None = None) -> dict[str, Run]:
        return {cell.run.name: cell.run for cell in self.cells(table)}

    def runs_behind(self, table: str) -> dict[str, Run]:
        """A table's own runs, and those of the rows that it is compared with."""
        references = [
            row
            for row in self.tables["table1"]
            if row.group in ("floor", "ceiling") or row == REFERENCE
        ]
        rows = self.tables[table] and self.tables[table] + references
        return {cell.run.name: cell.run for cell in self.cells() if cell.row in rows}

    def cell(self, row: Row, pair: Pair, repeat: int) -> Cell:
        stem, source, target = self._training_of(row, pair)
        readout = Readout(pair[1], row.refine)
        method = row.trained_as or row.method
        run = Run(
            name=f"{stem}/repeat{repeat}",
            source=source,
            target=target,
            labelled_pct=row.labelled_pct if target else 0,
            repeat=repeat,
            split=self.config["split"],
            training=training_for(
                self.config, self.cards[method], repeat, row.settings, row.backbone
            ),
            readouts=tuple(sorted(self._readouts[stem] | {readout})),
        )
        return Cell(row, *pair, repeat, run, readout)

    @cached_property
    def _readouts(self) -> defaultdict[str, set[Readout]]:
        """Taken from all rows, asked for or not, so that narrowing a run retrains nothing."""
        readouts: defaultdict[str, set[Readout]] = defaultdict(set)
        for row in _distinct_rows(self._all_tables):
            for pair in self.pairs:
                readouts[self._training_of(row, pair)[0]].add(Readout(pair[1], row.refine))
        return readouts

    def _training_of(self, row: Row, pair: Pair) -> tuple[str, str, str]:
        """The name, source and target of a row's training. Rows that share a name share it."""
        method = row.trained_as or row.method
        source = pair[1] if row.trained_as else pair[0]
        target = pair[1] if self.cards[method].uses_target and not row.trained_as else ""
        parts = [
            method,
            row.variant if row.settings else "",
            row.backbone,
            f"{row.labelled_pct}pct" if row.labelled_pct and target else "",
        ]
        data = f"{source}-to-{target}" if target else source
        return f"{data}/{'.'.join(filter(None, parts))}", source, target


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


def _distinct_rows(tables: dict[str, list[Row]]) -> list[Row]:
    return list(dict.fromkeys(row for rows in tables.values() for row in rows))
