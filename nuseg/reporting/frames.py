"""The CSV files of a recipe's results: their columns, and reading and writing them."""

import csv
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nuseg.errors import NusegError
from nuseg.reporting.columns import COUNTS, METRICS
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import as_text, from_text

Line = dict[str, Any]

ROW_KEY = ["method", "variant", "backbone", "labelled_pct"]
MEASURES = [*(metric.name for metric in METRICS), *COUNTS]
# The scores of version 0.2.0 have none of these.
DETECTION_MEASURES = MEASURES[MEASURES.index("precision") :]
RUN_SCORE_COLUMNS = ["readout", "selection", "image", "patient", *MEASURES]
SCORE_COLUMNS = ["source", "target", *ROW_KEY, "repeat", *RUN_SCORE_COLUMNS[1:]]
RUN_COLUMNS = [
    *("training", "repeat", "train_seconds", "total_seconds", "peak_memory_mb"),
    *("cpu", "gpu", "threads", "precision", "finished", "commit", "packages", "data"),
]
CURVE_COLUMNS = ["training", "kind", "series", "step", "value"]

_REMEDY = "Restore it, or make it again."
_NUMBERS = {
    **dict.fromkeys(["repeat", "step"], "int64"),
    **dict.fromkeys(
        ["iou", "value", "train_seconds", "total_seconds", "peak_memory_mb"], "float64"
    ),
}


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    text = {
        str(name): frame[name].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
        for name in frame.select_dtypes(exclude=["number", "bool"])
    }
    write_text(path, frame.assign(**text).to_csv(index=False, lineterminator="\n"))


def read_csv(path: Path, columns: Sequence[str], numbers: Sequence[str] = ()) -> pd.DataFrame:
    """Only `numbers`, and the columns known to hold some, are not text."""
    types = _NUMBERS | dict.fromkeys(numbers, "float64")
    try:
        return pd.read_csv(
            path,
            usecols=list(columns),
            dtype={name: types.get(name, "str") for name in columns},
            keep_default_na=False,
            na_values={name: ["", "nan"] for name in columns if name in types},
        )[list(columns)]
    except (OSError, ValueError) as error:
        raise NusegError(f"Cannot read {path}: {error}. {_REMEDY}") from error


def read_scores(path: Path, columns: Sequence[str] = SCORE_COLUMNS) -> list[Line]:
    """Names stay text, so that patient 01 is not 1, and an image called NA is not missing.

    A grid has a thousand small files, which pandas would take ten times as long to read.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="")
            header = reader.fieldnames or []
            if absent := [name for name in columns if name not in [*header, *DETECTION_MEASURES]]:
                raise ValueError(f"it has no column '{absent[0]}'")
            parsers = {name: _PARSERS.get(name, str) for name in columns if name in header}
            return [{name: parse(line[name]) for name, parse in parsers.items()} for line in reader]
    except (OSError, ValueError, csv.Error) as error:
        raise NusegError(f"Cannot read {path}: {error}. {_REMEDY}") from error


def scores_frame(lines: Sequence[Line]) -> pd.DataFrame:
    """In the columns that every line has."""
    if not lines:
        return pd.DataFrame(columns=SCORE_COLUMNS)
    return pd.DataFrame(lines).dropna(axis=1).filter(SCORE_COLUMNS)


def _score(text: str) -> float:
    if not (text and math.isfinite(score := float(text))):
        raise ValueError("it has an empty or infinite score")
    return score


_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["image", "patient", "variant"], from_text),
    **dict.fromkeys([metric.name for metric in METRICS], _score),
    **dict.fromkeys([*COUNTS, "labelled_pct", "repeat"], lambda text: round(_score(text))),
}
