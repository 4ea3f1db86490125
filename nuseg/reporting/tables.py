"""The paper's tables, each as CSV, which holds every figure, and as the sheets that people read."""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from nuseg.plan.rows import Row
from nuseg.reporting import cells, wording
from nuseg.reporting.cells import Column, Columns
from nuseg.reporting.columns import (
    AJI,
    COUNT_RATIO,
    DICE,
    F1,
    GAP_CLOSED,
    HD,
    HD95,
    IOU,
    PQ,
    Metric,
)
from nuseg.reporting.comparison import REFERENCES, Comparison
from nuseg.reporting.frames import ROW_KEY
from nuseg.reporting.paper import COUNTERPARTS, paper_figures
from nuseg.reporting.sheets import Sheet
from nuseg.reporting.study import SOURCE_ONLY, TARGET_TRAINED, Study
from nuseg.specs.runs import SELECTIONS

PAPER_METRICS = (IOU, DICE, HD)
REFERENCE_NAMES = dict(zip(REFERENCES, ("source-only", "NuSegUDA"), strict=True))


def table_frame(study: Study, table: str) -> pd.DataFrame:
    """One line per selection rule, direction and row, in the units of scores.csv."""
    lines = [
        line
        for selection in SELECTIONS
        for iou in _directions(study, table)
        for line in _csv_lines(table, iou.using(IOU, selection))
    ]
    columns = [
        *("source", "target", "label", *ROW_KEY, "selection"),
        *(metric.name for metric in study.metrics),
        *([COUNT_RATIO.name] if study.has_counts else []),
        *("gap_closed", "gap_closed_strongest", "repeats_below_source_only"),
        *("paper_source", "paper_target", "paper_iou", "paper_dice", "paper_hd"),
        *cells.interval_columns(study.metrics),
        *("repeats", "patients", "tissue"),
    ]
    return pd.DataFrame(lines, columns=columns).round(5)


def table_sheets(study: Study, table: str) -> tuple[list[Sheet], list[Sheet]]:
    """The headline of each direction, and the sheets that go into detail."""
    directions = _directions(study, table)
    details = [make(table, iou) for make in (_differences, _further) for iou in directions]
    return [_headline(table, iou) for iou in directions], [s for s in details if len(s.header) > 1]


def _directions(study: Study, table: str) -> list[Comparison]:
    whole = Comparison.of(study, table)
    return list(whole.each_direction().values()) if study.tables[table] else []


def _csv_lines(table: str, iou: Comparison) -> list[dict[str, Any]]:
    [pair] = iou.pairs
    lines = cells.csv_lines(iou, iou.study.metrics)
    for row, line in lines.items():
        line.update(source=pair[0], target=pair[1], selection=iou.selection)
        line["gap_closed_strongest"] = iou.gap_closed(row, iou.strongest_ceiling)
        if iou.has(SOURCE_ONLY):
            line["repeats_below_source_only"] = iou.repeats_below(row, SOURCE_ONLY)
        if figures := paper_figures(table, row, pair):
            line["paper_source"], line["paper_target"] = COUNTERPARTS[pair]
            line.update({f"paper_{name}": value for name, value in figures.items()})
    return list(lines.values())


def _headline(table: str, iou: Comparison) -> Sheet:
    columns = {metric.title: cells.means(iou.using(metric)) for metric in PAPER_METRICS}
    notes = [wording.basis(iou), *wording.interval_notes(iou)]
    for more_columns, more_notes in (_gap_columns(iou), _paper_columns(table, iou)):
        columns |= more_columns
        notes += more_notes
    return _sheet(table, iou, "", "", columns, notes)


def _gap_columns(iou: Comparison) -> tuple[Columns, list[str]]:
    if not (iou.has(SOURCE_ONLY) and iou.has(TARGET_TRAINED)):
        return {}, []
    columns = {GAP_CLOSED.title: cells.plain(GAP_CLOSED, iou.gap_closed)}
    notes = [wording.GAP_NOTE]
    gap = iou.difference(TARGET_TRAINED, SOURCE_ONLY)
    if gap.value <= 0:
        notes.append("Here target-trained is no better, so there is no gap to close.")
    elif gap.low <= 0:
        notes.append("Here that gap cannot be told from zero, so its shares are unsteady.")
    if (ceiling := iou.strongest_ceiling) != TARGET_TRAINED:
        columns["Of wider gap %"] = cells.plain(GAP_CLOSED, lambda r: iou.gap_closed(r, ceiling))
        notes.append(f"The wider gap runs up to the strongest ceiling, {ceiling.label}.")
    return columns, notes


def _paper_columns(table: str, iou: Comparison) -> tuple[Columns, list[str]]:
    [pair] = iou.pairs
    figures = {row: paper_figures(table, row, pair) for row in iou.rows}
    if not any(figures.values()):
        return {}, []

    def column(metric: Metric) -> Column:
        as_printed = metric if metric == IOU else replace(metric, digits=4)
        return cells.plain(as_printed, lambda row: figures[row].get(metric.name, np.nan))

    theirs = COUNTERPARTS[pair]
    titles = ("Paper IoU %†", "Paper Dice†", "Paper HD†")
    note = (
        f"†The figures of Haq et al. (2023) for {wording.direction_name(theirs)}, one run each"
        f"{'' if theirs == pair else ': not the data of the other columns'}. Their HD is not "
        "comparable with ours, which is the standard Hausdorff distance."
    )
    return dict(zip(titles, map(column, PAPER_METRICS), strict=True)), [note]


def _differences(table: str, iou: Comparison) -> Sheet:
    columns: Columns = {}
    for reference, name in REFERENCE_NAMES.items():
        if tests := iou.against(reference):
            columns[f"IoU % over {name}"] = cells.gains(IOU, tests)
            if iou.has_intervals:
                columns[f"p, {name}"] = cells.p_values(tests)
    notes = ["Differences on the same images.", *([wording.P_NOTE] if iou.has_intervals else [])]
    return _sheet(table, iou, "differences", ", paired differences", columns, notes)


def _further(table: str, iou: Comparison) -> Sheet:
    shown = [metric for metric in (HD95, AJI, PQ, F1) if metric in iou.study.metrics]
    columns = {metric.title: cells.means(iou.using(metric)) for metric in shown}
    notes = [
        "Unless a column names another rule, it is for the final weights; source_val takes the "
        "weights that did best on source validation images.",
        f"*{wording.ORACLE_NOTE}",
    ]
    if iou.study.has_counts:
        columns[COUNT_RATIO.title] = cells.plain(COUNT_RATIO, iou.count_ratio)
        notes.insert(0, wording.COUNT_NOTE)
    columns["IoU %, source_val"] = cells.means(iou.using(IOU, "source_val"))
    columns["IoU %, oracle*"] = cells.means(iou.using(IOU, "oracle"))
    return _sheet(table, iou, "further", ", instances and other selection rules", columns, notes)


def _sheet(
    table: str, iou: Comparison, kind: str, caption: str, columns: Columns, notes: list[str]
) -> Sheet:
    def block(row: Row) -> object:
        return (row.labelled_pct, row.group if table == "table1" else "")

    [pair] = iou.pairs
    return Sheet(
        key="-".join(filter(None, [table, *pair, kind])),
        caption=wording.direction_name(pair) + caption,
        header=["Method", *columns],
        blocks=[cells.lines(rows, columns.values()) for _, rows in groupby(iou.rows, block)],
        notes=notes,
    )
