"""Names and cautions that tables, figures and the report must all give alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nuseg.plan.grid import Pair
from nuseg.plan.rows import LEADERBOARD, Row
from nuseg.reporting.columns import ABSENT, Metric
from nuseg.reporting.comparison import Comparison
from nuseg.reporting.intervals import Estimate
from nuseg.reporting.study import PROTOCOL, Study
from nuseg.support.phrases import counted

DATASETS = {"monuseg": "MoNuSeg", "tnbc": "TNBC", "nuinsseg": "NuInsSeg", "kirc": "KIRC"}
SUBJECTS = {
    "table1": "Unsupervised adaptation",
    "table2": "Semi-supervised adaptation",
    "table3": "NuSegUDA's losses",
    "table4": "NuSegUDA's backbones",
    "table5": "StainTeacher's parts",
}
RULES = {
    "last": "final weights",
    "source_val": "weights chosen on source validation images",
    "oracle": "oracle selection",
}
EARLIER_PROTOCOL = "the protocol of version 0.2.0"
P_NOTE = "Intervals of differences are 95% and uncorrected; p is Holm-corrected within its column."
GAP_NOTE = "Gap closed is the share of the IoU between source-trained and target-trained."
COUNT_NOTE = "The count ratio is nuclei found over nuclei drawn."
ORACLE_NOTE = "Oracle selection uses labelled target images, so it is not an unsupervised result."


def dataset_name(name: str) -> str:
    return DATASETS.get(name, name)


def direction_name(pair: Pair) -> str:
    return " → ".join(map(dataset_name, pair))


def directions_name(pairs: Sequence[Pair]) -> str:
    return direction_name(pairs[0]) if len(pairs) == 1 else f"Mean of {len(pairs)} directions"


def table_name(table: str) -> str:
    if table == LEADERBOARD:
        return "Leaderboard"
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


def basis(scores: Comparison) -> str:
    """What the figures of a sheet rest on."""
    study, several = scores.study, len(scores.pairs) > 1
    tested = [
        f"{counted(design.images, 'test image')} from {counted(design.patients, 'patient')}"
        + (f" of {dataset_name(target)}" if several else "")
        for target, design in scores.designs.items()
    ]
    return (
        f"Recipe {study.recipe}, {study.steps} steps, {RULES[scores.selection]}, "
        f"{counted(study.repeats, 'repeat')}. Means are over {'; '.join(tested)}."
    )


def interval_notes(scores: Comparison) -> list[str]:
    note = (
        "± is a 95% interval over patients and seeds. Bold rows cannot be told from the best with "
        "the same target labels, ceilings aside."
    )
    return [note] if scores.has_intervals else []


def cautions(study: Study, table: str | None = None) -> list[str]:
    """What a reader must know before any number of one table, or of the whole study."""
    shortfalls = [
        f"{len(study.tables[name])} of the {counted(full, 'row')} of "
        + ("the leaderboard" if name == LEADERBOARD else table_name(name))
        for name, full in study.full_rows.items()
        if table in (None, name) and len(study.tables[name]) < full
    ]
    if study.repeats < study.full_repeats:
        shortfalls.append(f"{study.repeats} of {study.full_repeats} repeats")
    partial = [f"Partial results: {', '.join(shortfalls)}."] if shortfalls else []
    return data_cautions(study, study.directions[table] if table else study.scored_pairs) + partial


def data_cautions(study: Study, pairs: Sequence[Pair]) -> list[str]:
    """Those that hold whichever rows are shown."""
    targets = [target for _, target in pairs]
    notes = [generated_tissue(study)] if study.generated else []
    if study.protocol < PROTOCOL:
        notes.append(
            f"These runs follow {EARLIER_PROTOCOL}: the source changed with the repeat, the "
            "directions shared their seeds, and methods were not tuned with equal budgets."
        )
    if study.repeats == 1:
        notes.append("One repeat cannot show the variance between seeds: no intervals or verdicts.")
    if study.split == "random":
        notes.append("The split is by image, so a test image's patient may also be in training.")
    if "nuinsseg" in targets:
        notes.append("NuInsSeg has no patient ids: each organ counts as one patient.")
    for name in [name for name in study.without_patients if name in targets]:
        notes.append(f"The patients of {dataset_name(name)} are unknown: each image counts as one.")
    return notes


def machine(run: Any) -> str:
    """The hardware in a line of runs.csv."""
    processor = run.gpu or f"{run.cpu or 'an unnamed CPU'}, threads: {run.threads or 'unknown'}"
    return ", ".join(filter(None, [processor, run.precision]))
