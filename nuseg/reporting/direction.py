"""The scores of one direction, lined up image by image so that rows can be paired."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting.frames import MEASURES, ROW_KEY
from nuseg.reporting.intervals import Design, Series

Measures = dict[str, np.ndarray]


@dataclass(frozen=True)
class Direction:
    """Each row's scores are in the order of `tested`: (repeat, image)."""

    target: str
    tested: pd.MultiIndex
    design: Design
    scores: dict[tuple[Row, str], Measures]  # by row and selection rule
    validation: dict[tuple[Row, str], Measures]  # likewise, as (repeats, patients)

    def series(self, row: Row, measure: str, selection: str = "last") -> Series:
        validation = self.validation.get((row, selection), {}).get(measure)
        return Series(self.target, self.design, self.scores[row, selection][measure], validation)


def aligned(
    target: str,
    scores: pd.DataFrame,
    validation: pd.DataFrame,
    trainings: Mapping[Row, str],
    repeats: int,
) -> Direction:
    """From one direction's lines of scores.csv. Each row of `trainings` must have every image."""
    scores = scores.sort_values(["repeat", "image"], kind="stable")
    everyone = scores.drop_duplicates(["repeat", "image"])
    tested = pd.MultiIndex.from_frame(everyone[["repeat", "image"]])
    positions = tested.get_indexer(pd.MultiIndex.from_frame(scores[["repeat", "image"]]))
    measures = scores.filter(MEASURES)
    values = measures.to_numpy(float)
    found = _lines_by_row(scores)
    for row in trainings:
        found.setdefault((row, "last"), np.array([], int))

    absent = sorted(set(range(repeats)) - set(everyone.repeat))
    by_row = {}
    for (row, selection), lines in found.items():
        counts = np.bincount(positions[lines], minlength=len(tested))
        faults = [
            f"repeat {repeat} has {counts[place]} scores for image {image}"
            for place in np.flatnonzero(counts != 1)[:1].tolist()
            for repeat, image in tested[[place]]
        ]
        if faults := faults + [f"repeat {repeat} has no scores" for repeat in absent]:
            raise NusegError(
                f"The '{selection}' scores of {trainings.get(row, row.method)} "
                f"on {target} cannot be paired with the other rows': {faults[0]}. Every row "
                "needs one score for each test image. Run those made on other data again."
            )
        by_row[row, selection] = dict(zip(measures.columns, values[lines].T, strict=True))
    design = Design(everyone.repeat, everyone.patient, everyone.image)
    return Direction(target, tested, design, by_row, _by_repeat(validation, everyone.repeat))


def _by_repeat(validation: pd.DataFrame, repeats: pd.Series) -> dict[tuple[Row, str], Measures]:
    """Of the rows that scored every validation image in every repeat. Others show no variance."""
    validation = validation[validation.repeat.isin(repeats)].sort_values(["repeat", "image"])
    shares = pd.get_dummies(validation.drop_duplicates("image").sort_values("image").patient)
    averaging = (shares / shares.sum()).to_numpy(float)
    shape = repeats.nunique(), validation.image.nunique()
    repeated = validation.duplicated([*ROW_KEY, "selection", "repeat", "image"]).to_numpy()
    measures = validation.filter(MEASURES)
    names, values = measures.columns, measures.to_numpy(float).T
    return {
        key: dict(zip(names, values[:, lines].reshape(-1, *shape) @ averaging, strict=True))
        for key, lines in _lines_by_row(validation).items()
        if len(lines) == shape[0] * shape[1] and not repeated[lines].any()
    }


def _lines_by_row(scores: pd.DataFrame) -> dict[tuple[Row, str], np.ndarray]:
    groups: dict[Any, Any] = scores.groupby([*ROW_KEY, "selection"]).indices
    return {(Row(*key[:-1]), key[-1]): lines for key, lines in groups.items()}
