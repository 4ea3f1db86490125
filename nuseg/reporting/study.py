"""All that the tables, plots and verdicts are made from, and its files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from nuseg.errors import NusegError
from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting.columns import COUNTS, METRICS, Metric
from nuseg.reporting.direction import Direction, aligned
from nuseg.reporting.frames import (
    CURVE_COLUMNS,
    ROW_KEY,
    RUN_COLUMNS,
    read_csv,
    read_scores,
    scores_frame,
    write_csv,
)
from nuseg.support.atomic import write_text

MANIFEST = "study.json"
FIGURE_INDEX = "figures.json"
# Raised whenever splits, seeds, recipes or scoring change so that earlier runs are not comparable.
PROTOCOL = 3

SOURCE_ONLY = Row("source_only")
NUSEG_UDA = Row("nuseg_uda")
STAIN_TEACHER = Row("stain_teacher")
TARGET_TRAINED = Row("target_trained", labelled_pct=100)

_FRAMES = ("scores", "validation_scores", "runs", "curves")
_PLAIN_FIELDS = (
    *("recipe", "protocol", "steps", "split", "pairs", "directions", "repeats"),
    *("full_repeats", "full_rows", "generated", "without_patients", "settings", "training"),
)


@dataclass
class Study:
    """The finished rows of a recipe. `full_rows` and `full_repeats` are an unnarrowed run's.

    `pairs` are the directions of the paper's tables, and `directions` has every table's.
    """

    recipe: str
    protocol: int
    steps: int
    split: str
    pairs: list[Pair]
    directions: dict[str, list[Pair]]
    repeats: int
    full_repeats: int
    full_rows: dict[str, int]
    generated: list[str]
    without_patients: list[str]
    settings: dict[str, dict[str, Any]]  # all that each method was trained with, variants aside
    training: dict[str, Any]  # the recipe's keys that all methods share, but for `steps`
    tables: dict[str, list[Row]]
    trainings: dict[tuple[Row, Pair], str]
    scores: pd.DataFrame
    validation_scores: pd.DataFrame
    runs: pd.DataFrame
    curves: pd.DataFrame
    _aligned: dict[Pair, Direction] = field(default_factory=dict, init=False, repr=False)

    @property
    def rows(self) -> list[Row]:
        """Each row once, under the label that it has in its first table."""
        return list(dict.fromkeys(row for rows in self.tables.values() for row in rows))

    @property
    def scored_pairs(self) -> list[Pair]:
        """The directions of all tables that have a row."""
        filled = [pairs for table, pairs in self.directions.items() if self.tables[table]]
        return list(dict.fromkeys(pair for pairs in filled for pair in pairs))

    @property
    def metrics(self) -> list[Metric]:
        return [metric for metric in METRICS if metric.name in self.scores]

    @property
    def has_counts(self) -> bool:
        return all(name in self.scores for name in COUNTS)

    def find(self, wanted: Row) -> Row | None:
        return next((row for row in self.rows if row == wanted), None)

    def direction(self, pair: Pair) -> Direction:
        if pair not in self._aligned:
            scores, validation = (
                frame[(frame.source == pair[0]) & (frame.target == pair[1])]
                for frame in (self.scores, self.validation_scores)
            )
            names = {row: name for (row, its), name in self.trainings.items() if its == pair}
            found = aligned(pair[1], scores, validation, names, self.repeats)
            for (source, target), other in self._aligned.items():
                if target == pair[1] and not other.tested.equals(found.tested):
                    raise NusegError(
                        f"The runs from {source} and from {pair[0]} tested different images of "
                        f"{target}. Run those made on other data again."
                    )
            self._aligned[pair] = found
        return self._aligned[pair]

    def save(self, folder: Path) -> None:
        for name in _FRAMES:
            write_csv(folder / f"{name}.csv", getattr(self, name))
        manifest = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        manifest["tables"] = {
            table: [self._entry(table, row) for row in rows] for table, rows in self.tables.items()
        }
        write_text(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A set of version 0.2.0 has no protocol number, leaderboard or validation scores."""
        if not (folder / MANIFEST).is_file():
            raise NusegError(
                f"{folder} has no {MANIFEST}. Name a recipe's folder of results, such as "
                "results/fast, after the workflow has written a table there."
            )
        try:
            manifest = {"protocol": 1, "settings": {}, "training": {}} | json.loads(
                (folder / MANIFEST).read_bytes()
            )
            manifest["pairs"] = [tuple(pair) for pair in manifest["pairs"]]
            listed, trainings = manifest.get("directions", {}), {}
            manifest["directions"] = {}
            for table, entries in manifest["tables"].items():
                pairs = [tuple(pair) for pair in listed.get(table, manifest["pairs"])]
                manifest["directions"][table] = pairs
                for index, entry in enumerate(entries):
                    names = entry.pop("trainings")
                    entries[index] = row = Row(**entry)
                    for pair, name in zip(pairs, names, strict=True):
                        trainings[row, pair] = name
            return cls(
                **manifest,
                trainings=trainings,
                scores=scores_frame(read_scores(folder / "scores.csv")),
                validation_scores=scores_frame(
                    read_scores(folder / "validation_scores.csv")
                    if manifest["protocol"] > 1
                    else []
                ),
                runs=read_csv(folder / "runs.csv", RUN_COLUMNS),
                curves=read_csv(folder / "curves.csv", CURVE_COLUMNS),
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise NusegError(
                f"Cannot read {folder / MANIFEST}: {error}. Restore it, or publish the set again."
            ) from error

    def _entry(self, table: str, row: Row) -> dict[str, Any]:
        entry = {name: getattr(row, name) for name in [*ROW_KEY, "label", "group"]}
        return entry | {"trainings": [self.trainings[row, pair] for pair in self.directions[table]]}
