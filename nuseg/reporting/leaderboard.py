"""Every unsupervised method, averaged over all directions with equal weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nuseg.plan.grid import Pair
from nuseg.plan.rows import LEADERBOARD, Row
from nuseg.reporting import cells, wording
from nuseg.reporting.cells import Columns
from nuseg.reporting.columns import ABSENT, COUNT_RATIO, F1, GAP_CLOSED, IOU, PQ, Metric
from nuseg.reporting.comparison import Comparison, Test
from nuseg.reporting.frames import ROW_KEY
from nuseg.reporting.row_keys import direction_key
from nuseg.reporting.sheets import Entry, Sheet
from nuseg.reporting.study import SOURCE_ONLY, Study
from nuseg.reporting.tuning import Tuning

MEAN_RANK = Metric("mean_rank", "Mean rank", digits=1)
POINTS = replace(IOU, digits=1)
WORST_GAIN = replace(POINTS, name="worst_gain", title="Worst gain")


@dataclass(frozen=True)
class Leaderboard:
    """Rows that use target labels are shown for scale, and take no rank."""

    study: Study

    @cached_property
    def iou(self) -> Comparison:
        return Comparison.of(self.study, LEADERBOARD)

    @cached_property
    def ranked(self) -> list[Row]:
        rows = [row for row in self.iou.rows if not row.labelled_pct]
        return sorted(rows, key=lambda row: -self.iou.value(row))

    @cached_property
    def supervised(self) -> list[Row]:
        return [row for row in self.iou.rows if row.labelled_pct]

    @cached_property
    def tests(self) -> dict[Row, Test]:
        return self.iou.against(SOURCE_ONLY)

    def gains(self, row: Row) -> dict[Pair, float]:
        """Over source-only training, or NaN if that was not run."""
        return {
            pair: iou.value(row) - iou.value(SOURCE_ONLY)
            for pair, iou in self.iou.each_direction().items()
        }

    def worst_gain(self, row: Row) -> float:
        return float(np.min(list(self.gains(row).values())))

    def mean_rank(self, row: Row) -> float:
        return self._mean_ranks.get(row, np.nan)

    @cached_property
    def _mean_ranks(self) -> dict[Row, float]:
        """Equal scores share their ranks."""
        directions = self.iou.each_direction().values()
        scores = pd.DataFrame([[iou.value(row) for row in self.ranked] for iou in directions])
        return dict(zip(self.ranked, scores.rank(axis=1, ascending=False).mean(), strict=True))


def leaderboard_frame(study: Study, tuning: Tuning) -> pd.DataFrame:
    """One line per unsupervised row, best first, under the final weights."""
    board = Leaderboard(study)
    gain_names = [f"gain_{direction_key(pair)}" for pair in board.iou.pairs]
    lines = cells.csv_lines(board.iou, study.metrics)
    for row in board.ranked:
        lines[row].update(zip(gain_names, board.gains(row).values(), strict=True))
        lines[row].update(mean_rank=board.mean_rank(row), worst_gain=board.worst_gain(row))
        if choice := tuning.behind(study, row):
            lines[row].update(tuned_iou=choice.iou, published_settings_iou=choice.published_iou)
    if SOURCE_ONLY in lines:
        lines[SOURCE_ONLY].update({f"{m.name}_vs_source_only": 0.0 for m in study.metrics})
    columns = [
        *("label", *ROW_KEY, *(metric.name for metric in study.metrics), COUNT_RATIO.name),
        *(MEAN_RANK.name, WORST_GAIN.name, GAP_CLOSED.name, *gain_names),
        *("tuned_iou", "published_settings_iou"),
        *cells.interval_columns(study.metrics),
        *("repeats", "patients", "tissue"),
    ]
    return pd.DataFrame([lines[row] for row in board.ranked], columns=columns).round(5)


def leaderboard_sheets(study: Study, tuning: Tuning) -> list[Sheet]:
    """One sheet, or none if no row is finished."""
    if not study.tables.get(LEADERBOARD):
        return []
    board = Leaderboard(study)
    iou = board.iou
    columns: Columns = {IOU.title: cells.means(iou.using(POINTS))}
    notes = [wording.basis(iou), *wording.interval_notes(iou)]
    if board.tests:
        columns["Gain"] = cells.gains(POINTS, board.tests)
        if iou.has_intervals:
            columns["p"] = cells.p_values(board.tests)
            notes.append(wording.P_NOTE)
        columns[WORST_GAIN.title] = cells.plain(WORST_GAIN, board.worst_gain, signed=True)
        notes.append(
            "Gains are in IoU points over source-only training, on the same images. The worst is "
            "the least of any direction."
        )
    columns[MEAN_RANK.title] = cells.plain(MEAN_RANK, board.mean_rank)
    notes.append("Ranks are by IoU in each direction, among the rows that use no target labels.")
    for metric in [metric for metric in (PQ, F1) if metric in study.metrics]:
        columns[metric.title] = cells.plain(metric, iou.using(metric).value)
    if study.has_counts:
        columns[COUNT_RATIO.title] = cells.plain(COUNT_RATIO, iou.count_ratio)
        notes.append(wording.COUNT_NOTE)
    if trials := {row: choice for row in iou.rows if (choice := tuning.behind(study, row))}:
        texts = {
            r: f"{POINTS.show(c.iou)} ({POINTS.show(c.published_iou)})" for r, c in trials.items()
        }
        columns["Tuning"] = lambda row: Entry(texts.get(row, ABSENT))
        notes.append(
            "Tuning gives the validation IoU of the row's settings, and in brackets that of the "
            "published ones."
        )
    if len(iou.pairs) > 1:
        notes.append(f"The directions are {', '.join(map(wording.direction_name, iou.pairs))}.")
    blocks = [cells.lines(rows, columns.values()) for rows in (board.ranked, board.supervised)]
    caption = wording.directions_name(iou.pairs)
    return [Sheet(LEADERBOARD, caption, ["Method", *columns], list(filter(None, blocks)), notes)]
