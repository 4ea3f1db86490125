"""Names and cautions that tables, figures and the report must all give alike."""

from typing import Any

import numpy as np

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting.columns import ABSENT, Metric
from nuseg.reporting.intervals import Estimate
from nuseg.reporting.study import Study
from nuseg.support.phrases import counted

DATASETS = {"monuseg": "MoNuSeg", "tnbc": "TNBC", "kirc": "KIRC"}
SUBJECTS = {
    "table1": "Unsupervised adaptation",
    "table2": "Semi-supervised adaptation",
    "table3": "NuSegUDA's losses",
    "table4": "NuSegUDA's backbones",
    "table5": "StainTeacher's parts",
}


def dataset_name(name: str) -> str:
    return DATASETS.get(name, name)


def direction_name(pair: Pair) -> str:
    return " → ".join(map(dataset_name, pair))


def table_name(table: str) -> str:
    return f"Table {table[5:]}" if table.startswith("table") and table[5:].isdigit() else table


def table_title(table: str) -> str:
    return f"{table_name(table)}: {SUBJECTS[table]}" if table in SUBJECTS else table_name(table)


def row_name(row: Row) -> str:
    partly_labelled = row.labelled_pct and row.group != "ceiling"
    return f"{row.label}, {row.labelled_pct}% labels" if partly_labelled else row.label


def show_mean(metric: Metric, mean: Estimate) -> str:
    margin = "" if np.isnan(mean.error) else f" ± {metric.show(mean.margin)}"
    return metric.show(mean.value) + margin


def show_difference(metric: Metric, difference: Estimate) -> str:
    value, low, high = (
        metric.show(number, signed=True)
        for number in (difference.value, difference.low, difference.high)
    )
    return value if np.isnan(difference.error) else f"{value} [{low}, {high}]"


def show_p(p: float) -> str:
    return ABSENT if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def generated_tissue(study: Study) -> str:
    names = " and ".join(map(dataset_name, study.generated))
    return names and f"Generated tissue: a program drew {names}. This says nothing of real slides."


def cautions(study: Study, table: str | None = None) -> list[str]:
    """What a reader must know before any number of one table, or of the whole study."""
    shortfalls = [
        f"{len(study.tables[name])} of the {counted(full, 'row')} of {table_name(name)}"
        for name, full in study.full_rows.items()
        if table in (None, name) and len(study.tables[name]) < full
    ]
    if study.repeats < study.full_repeats:
        shortfalls.append(f"{study.repeats} of {study.full_repeats} repeats")
    notes = [generated_tissue(study), shortfalls and f"Partial results: {', '.join(shortfalls)}."]
    if study.repeats == 1:
        notes.append("One repeat cannot show the luck of a training run: no intervals or verdicts.")
    if study.split == "random":
        notes.append("The split is by image, so a test image's patient may also be in training.")
    for name in study.without_patients:
        notes.append(f"The patients of {dataset_name(name)} are unknown: each image counts as one.")
    return [note for note in notes if note]


def machine(run: Any) -> str:
    """The hardware in a line of runs.csv."""
    processor = run.gpu or f"{run.cpu or 'an unnamed CPU'}, threads: {run.threads or 'unknown'}"
    return ", ".join(filter(None, [processor, run.precision]))
