"""Each table as CSV, which holds every figure, and as the sheets that people read."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.columns import ABSENT, AJI, DICE, HD, HD95, IOU, METRICS, PQ, Metric
from nuseg.reporting.comparison import REFERENCES, Comparison
from nuseg.reporting.paper import counterpart, paper_figures
from nuseg.reporting.sheets import Entry, Sheet, latex, markdown
from nuseg.reporting.study import (
    METRIC_COLUMNS,
    ROW_KEY,
    SOURCE_ONLY,
    TARGET_TRAINED,
    Study,
    write_csv,
)
from nuseg.specs.runs import SELECTIONS
from nuseg.support.atomic import write_text
from nuseg.support.phrases import counted

Columns = dict[str, Callable[[Row], Entry]]

PERCENT = Metric("gap", "%", scale=100, digits=0)
PAPER_METRICS = (IOU, DICE, HD)
REFERENCE_NAMES = dict(zip(REFERENCES, ("source-only", "NuSegUDA"), strict=True))
CSV_COLUMNS = [
    *("source", "target", "label", *ROW_KEY, "selection", *METRIC_COLUMNS),
    *("gap_closed", "gap_closed_strongest", "repeats_below_source_only"),
    *("paper_source", "paper_target", "paper_iou", "paper_dice", "paper_hd"),
    *(f"{metric}_{part}" for metric in METRIC_COLUMNS for part in ("low", "high", "best")),
    *(
        f"{metric}_vs_{reference.method}{part}"
        for metric in METRIC_COLUMNS
        for reference in REFERENCES
        for part in ("", "_low", "_high", "_p")
    ),
    *("repeats", "patients", "tissue"),
]


def write_table(study: Study, table: str, folder: Path) -> None:
    title, cautions = wording.table_title(table), wording.cautions(study, table)
    headlines, details = table_sheets(study, table)
    write_csv(folder / f"{table}.csv", table_frame(study, table))
    write_text(folder / f"{table}.md", markdown(title, cautions, headlines + details))
    write_text(folder / f"{table}.tex", latex(title, cautions, headlines + details))


def table_frame(study: Study, table: str) -> pd.DataFrame:
    """One line per selection rule, direction and row, in the units of scores.csv."""
    lines = [
        line
        for selection in SELECTIONS
        for pair in study.pairs
        if study.tables[table]
        for line in _csv_lines(study, table, pair, selection)
    ]
    return pd.DataFrame(lines, columns=CSV_COLUMNS).round(5)


def table_sheets(study: Study, table: str) -> tuple[list[Sheet], list[Sheet]]:
    """The headline of each direction, and the sheets that go into detail."""
    comparisons = [Comparison(study, table, pair) for pair in study.pairs if study.tables[table]]
    details = [make(iou) for make in (_differences, _further) for iou in comparisons]
    return [_headline(iou) for iou in comparisons], [s for s in details if len(s.header) > 1]


def _csv_lines(study: Study, table: str, pair: Pair, selection: str) -> list[dict[str, Any]]:
    iou = Comparison(study, table, pair, IOU, selection)
    lines: dict[Row, dict[str, Any]] = {}
    for row in iou.rows:
        lines[row] = line = {name: getattr(row, name) for name in ["label", *ROW_KEY]}
        line.update(
            source=pair[0],
            target=pair[1],
            selection=selection,
            gap_closed=iou.gap_closed(row),
            gap_closed_strongest=iou.gap_closed(row, iou.strongest_ceiling),
            repeats=study.repeats,
            patients=iou.noise.design.patients,
            tissue="generated" if set(pair) & set(study.generated) else "real",
        )
        if iou.has(SOURCE_ONLY):
            line["repeats_below_source_only"] = iou.repeats_below(row, SOURCE_ONLY)
        if figures := paper_figures(table, row, pair):
            line["paper_source"], line["paper_target"] = counterpart(pair)
            line.update({f"paper_{name}": value for name, value in figures.items()})

    for metric in METRICS if lines else ():
        comparison, name = Comparison(study, table, pair, metric, selection), metric.name
        for row, line in lines.items():
            mean = comparison.mean(row)
            line.update({name: mean.value, f"{name}_low": mean.low, f"{name}_high": mean.high})
            line[f"{name}_best"] = row in comparison.best if comparison.noise.known else None
        for reference in REFERENCES:
            for row, test in comparison.against(reference).items():
                gain = test.difference
                parts = {"": gain.value, "_low": gain.low, "_high": gain.high, "_p": test.p}
                lines[row].update({f"{name}_vs_{reference.method}{k}": v for k, v in parts.items()})
    return list(lines.values())


def _headline(iou: Comparison) -> Sheet:
    study, design = iou.study, iou.noise.design
    columns = {metric.title: _means(iou, metric) for metric in PAPER_METRICS}
    images = len(set(study.direction(iou.pair).tested.get_level_values("image")))
    notes = [
        f"Recipe {study.recipe}, {study.steps} steps, final weights. Mean of "
        f"{counted(images, 'test image')} from "
        f"{counted(design.patients, 'patient')}, "
        f"{counted(study.repeats, 'repeat')}."
    ]
    if iou.noise.known:
        notes.append(
            "± is a 95% interval over patients and training runs. Bold rows cannot be told from "
            "the best with the same target labels, ceilings aside."
        )
    for more_columns, more_notes in (_gap_columns(iou), _paper_columns(iou)):
        columns |= more_columns
        notes += more_notes
    return _sheet(iou, "", "", columns, notes)


def _gap_columns(iou: Comparison) -> tuple[Columns, list[str]]:
    if not (iou.has(SOURCE_ONLY) and iou.has(TARGET_TRAINED)):
        return {}, []
    columns: Columns = {"Gap closed %": lambda row: Entry(PERCENT.show(iou.gap_closed(row)))}
    notes = ["Gap closed is the share of the IoU between source-trained and target-trained."]
    gap = iou.difference(TARGET_TRAINED, SOURCE_ONLY)
    if gap.value <= 0:
        notes.append("Here target-trained is no better, so there is no gap to close.")
    elif gap.low <= 0:
        notes.append("Here that gap cannot be told from zero, so its shares are unsteady.")
    if (ceiling := iou.strongest_ceiling) != TARGET_TRAINED:
        columns["Of wider gap %"] = lambda row: Entry(PERCENT.show(iou.gap_closed(row, ceiling)))
        notes.append(f"The wider gap runs up to the strongest ceiling, {ceiling.label}.")
    return columns, notes


def _paper_columns(iou: Comparison) -> tuple[Columns, list[str]]:
    figures = {row: paper_figures(iou.table, row, iou.pair) for row in iou.rows}
    if not any(figures.values()):
        return {}, []

    def column(metric: Metric) -> Callable[[Row], Entry]:
        as_printed = metric if metric == IOU else replace(metric, digits=4)
        return lambda row: Entry(as_printed.show(figures[row].get(metric.name, np.nan)))

    theirs = counterpart(iou.pair)
    titles = ("Paper IoU %†", "Paper Dice†", "Paper HD†")
    note = (
        f"†The figures of Haq et al. (2023) for {wording.direction_name(theirs)}, one run each"
        f"{'' if theirs == iou.pair else ': not the data of the other columns'}. Their HD is not "
        "comparable with ours, which is the standard Hausdorff distance."
    )
    return dict(zip(titles, map(column, PAPER_METRICS), strict=True)), [note]


def _differences(iou: Comparison) -> Sheet:
    def against(reference: Row) -> Columns:
        tests = iou.against(reference)
        gains = {row: wording.show_difference(IOU, test.difference) for row, test in tests.items()}
        p_values = {row: wording.show_p(test.p) for row, test in tests.items()}
        name = REFERENCE_NAMES[reference]
        columns: Columns = {f"IoU % over {name}": lambda row: Entry(gains.get(row, ABSENT))}
        if iou.noise.known:
            columns[f"p, {name}"] = lambda row: Entry(p_values.get(row, ABSENT))
        return columns if tests else {}

    columns = {name: cell for row in REFERENCES for name, cell in against(row).items()}
    notes = ["Differences on the same images."]
    if iou.noise.known:
        notes.append("Intervals are 95% and uncorrected; p is Holm-corrected within its column.")
    return _sheet(iou, "differences", ", paired differences", columns, notes)


def _further(iou: Comparison) -> Sheet:
    columns = {metric.title: _means(iou, metric) for metric in (HD95, AJI, PQ)}
    columns["IoU %, source_val"] = _means(iou, IOU, "source_val")
    columns["IoU %, oracle*"] = _means(iou, IOU, "oracle")
    notes = [
        "HD95, AJI and PQ are for the final weights; source_val takes the weights that did best on "
        "source validation images.",
        "*Oracle selection uses labelled target images, so it is not an unsupervised result.",
    ]
    return _sheet(iou, "further", ", instances and other selection rules", columns, notes)


def _means(iou: Comparison, metric: Metric, selection: str = "last") -> Callable[[Row], Entry]:
    scores = Comparison(iou.study, iou.table, iou.pair, metric, selection)
    return lambda row: Entry(wording.show_mean(metric, scores.mean(row)), row in scores.best)


def _sheet(iou: Comparison, kind: str, caption: str, columns: Columns, notes: list[str]) -> Sheet:
    def block(row: Row) -> object:
        return (row.labelled_pct, row.group if iou.table == "table1" else "")

    return Sheet(
        key="-".join(filter(None, [iou.table, *iou.pair, kind])),
        caption=wording.direction_name(iou.pair) + caption,
        header=["Method", *columns],
        blocks=[
            [
                [Entry(wording.row_name(row)), *(cell(row) for cell in columns.values())]
                for row in rows
            ]
            for _, rows in groupby(iou.rows, block)
        ],
        notes=notes,
    )
