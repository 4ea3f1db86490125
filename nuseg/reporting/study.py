"""All that the tables, plots and verdicts are made from, and its four files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from nuseg.errors import NusegError
from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting.columns import METRICS
from nuseg.reporting.intervals import Design
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import as_text, from_text

ROW_KEY = ["method", "variant", "backbone", "labelled_pct"]
METRIC_COLUMNS = [metric.name for metric in METRICS]
SCORE_COLUMNS = [
    *("source", "target", *ROW_KEY, "repeat", "selection", "image", "patient"),
    *METRIC_COLUMNS,
]
RUN_COLUMNS = [
    *("training", "repeat", "train_seconds", "total_seconds", "peak_memory_mb"),
    *("cpu", "gpu", "threads", "precision", "finished", "commit", "packages", "data"),
]
CURVE_COLUMNS = ["training", "kind", "series", "step", "value"]
FRAMES = {"scores": SCORE_COLUMNS, "runs": RUN_COLUMNS, "curves": CURVE_COLUMNS}
NUMBERS = {
    **dict.fromkeys(["labelled_pct", "repeat", "step"], "int64"),
    **dict.fromkeys(
        [*METRIC_COLUMNS, "value", "train_seconds", "total_seconds", "peak_memory_mb"], "float64"
    ),
}
MANIFEST = "study.json"
FIGURE_INDEX = "figures.json"

SOURCE_ONLY = Row("source_only")
NUSEG_UDA = Row("nuseg_uda")
TARGET_TRAINED = Row("target_trained", labelled_pct=100)


@dataclass(frozen=True)
class Direction:
    """One pair's scores, each row's in the order of `tested`: (repeat, image)."""

    tested: pd.MultiIndex
    design: Design
    scores: dict[tuple[Row, str], dict[str, np.ndarray]]  # by row and selection, then by metric


@dataclass
class Study:
    """The finished rows of a recipe. `full_rows` and `full_repeats` are an unnarrowed run's."""

    recipe: str
    steps: int
    split: str
    pairs: list[Pair]
    repeats: int
    full_repeats: int
    full_rows: dict[str, int]
    generated: list[str]
    without_patients: list[str]
    tables: dict[str, list[Row]]
    trainings: dict[tuple[Row, Pair], str]
    scores: pd.DataFrame
    runs: pd.DataFrame
    curves: pd.DataFrame
    _directions: dict[Pair, Direction] = field(default_factory=dict, init=False, repr=False)

    @property
    def rows(self) -> list[Row]:
        """Each row once, under the label that it has in its first table."""
        return list(dict.fromkeys(row for rows in self.tables.values() for row in rows))

    def find(self, wanted: Row) -> Row | None:
        return next((row for row in self.rows if row == wanted), None)

    def direction(self, pair: Pair) -> Direction:
        if pair not in self._directions:
            self._directions[pair] = self._aligned(pair)
        return self._directions[pair]

    def save(self, folder: Path) -> None:
        for name in FRAMES:
            write_csv(folder / f"{name}.csv", getattr(self, name))
        manifest = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        manifest["tables"] = {
            table: [self._entry(row) for row in rows] for table, rows in self.tables.items()
        }
        write_text(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        frames = {name: read_csv(folder / f"{name}.csv", FRAMES[name]) for name in FRAMES}
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            manifest["pairs"] = [tuple(pair) for pair in manifest["pairs"]]
            trainings = {}
            for entries in manifest["tables"].values():
                for index, entry in enumerate(entries):
                    names = entry.pop("trainings")
                    entries[index] = row = Row(**entry)
                    for pair, name in zip(manifest["pairs"], names, strict=True):
                        trainings[row, pair] = name
            return cls(**manifest | frames, trainings=trainings)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise NusegError(
                f"Cannot read {folder / MANIFEST}: {error}. Restore it, or publish the set again."
            ) from error

    def _entry(self, row: Row) -> dict[str, Any]:
        entry = {name: getattr(row, name) for name in [*ROW_KEY, "label", "group"]}
        return entry | {"trainings": [self.trainings[row, pair] for pair in self.pairs]}

    def _aligned(self, pair: Pair) -> Direction:
        scores = self.scores[(self.scores.source == pair[0]) & (self.scores.target == pair[1])]
        scores = scores.sort_values(["repeat", "image"], kind="stable")
        everyone = scores.drop_duplicates(["repeat", "image"])
        tested = pd.MultiIndex.from_frame(everyone[["repeat", "image"]])
        positions = tested.get_indexer(pd.MultiIndex.from_frame(scores[["repeat", "image"]]))
        values = scores[METRIC_COLUMNS].to_numpy()
        groups: dict[Any, Any] = scores.groupby([*ROW_KEY, "selection"]).indices
        found = {(Row(*key[:-1]), key[-1]): lines for key, lines in groups.items()}
        for row in self.rows:
            found.setdefault((row, "last"), np.array([], int))

        aligned = {}
        for (row, selection), lines in found.items():
            counts = np.bincount(positions[lines], minlength=len(tested))
            faults = [
                f"repeat {repeat} has {count} scores for image {image}"
                for (repeat, image), count in zip(tested, counts, strict=True)
                if count != 1
            ]
            absent = set(range(self.repeats)) - set(everyone.repeat)
            if faults := faults + [f"repeat {repeat} has no scores" for repeat in absent]:
                raise NusegError(
                    f"The '{selection}' scores of {self.trainings.get((row, pair), row.method)} "
                    f"on {pair[1]} cannot be paired with the other rows': {faults[0]}. Every row "
                    "needs one score for each test image. Run those made on other data again."
                )
            aligned[row, selection] = dict(zip(METRIC_COLUMNS, values[lines].T, strict=True))
        return Direction(tested, Design(everyone.repeat, everyone.patient, everyone.image), aligned)


_PLAIN_FIELDS = (
    *("recipe", "steps", "split", "pairs", "repeats", "full_repeats", "full_rows"),
    *("generated", "without_patients"),
)


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    text = {
        str(name): frame[name].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
        for name in frame.select_dtypes(exclude=["number", "bool"])
    }
    write_text(path, frame.assign(**text).to_csv(index=False, lineterminator="\n"))


def read_csv(path: Path, columns: list[str]) -> pd.DataFrame:
    """Names stay text, so that patient 01 is not 1, and an image called NA is not missing."""
    numbers = [name for name in columns if name in NUMBERS]
    try:
        frame = pd.read_csv(
            path,
            usecols=columns,
            dtype={name: NUMBERS.get(name, "str") for name in columns},
            keep_default_na=False,
            na_values={name: ["", "nan"] for name in numbers},
        )[columns]
    except (OSError, ValueError) as error:
        raise NusegError(f"Cannot read {path}: {error}. Restore it, or make it again.") from error
    if not np.isfinite(frame[[name for name in numbers if name in METRIC_COLUMNS]]).all(axis=None):
        raise NusegError(f"{path} has an empty or infinite score. Restore it, or make it again.")
    guarded = [name for name in ("image", "patient", "variant") if name in columns]
    return frame.assign(**{name: frame[name].map(from_text) for name in guarded})
