"""The CSV files of a recipe's results: their columns, and reading and writing them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nuseg.errors import NusegError
from nuseg.reporting.columns import COUNTS, METRICS
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import as_text, from_text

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

_NUMBERS = {
    **dict.fromkeys(["labelled_pct", "repeat", "step"], "int64"),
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


def read_csv(
    path: Path, columns: Sequence[str], numbers: Sequence[str] = (), optional: Sequence[str] = ()
) -> pd.DataFrame:
    """Names stay text, so that patient 01 is not 1, and an image called NA is not missing."""
    types = _NUMBERS | {name: "int64" if name in COUNTS else "float64" for name in numbers}
    try:
        frame = pd.read_csv(
            path,
            usecols=lambda name: name in columns,
            dtype={name: types.get(name, "str") for name in columns},
            keep_default_na=False,
            na_values={name: ["", "nan"] for name in columns if name in types},
        )
    except (OSError, ValueError) as error:
        raise NusegError(f"Cannot read {path}: {error}. Restore it, or make it again.") from error
    if absent := [name for name in columns if name not in [*frame.columns, *optional]]:
        raise NusegError(f"{path} has no column '{absent[0]}'. Restore it, or make it again.")
    guarded = [name for name in ("image", "patient", "variant") if name in columns]
    frame = frame[[name for name in columns if name in frame]]
    return frame.assign(**{name: frame[name].map(from_text) for name in guarded})


def read_scores(path: Path, columns: Sequence[str] = SCORE_COLUMNS) -> pd.DataFrame:
    scores = read_csv(path, columns, MEASURES, optional=DETECTION_MEASURES)
    if not np.isfinite(scores.filter(MEASURES)).all(axis=None):
        raise NusegError(f"{path} has an empty or infinite score. Restore it, or make it again.")
    return scores


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The scores of many runs, in the columns that all of them have."""
    if not frames:
        return pd.DataFrame(columns=SCORE_COLUMNS)
    return pd.concat(frames, ignore_index=True, join="inner").filter(SCORE_COLUMNS)
