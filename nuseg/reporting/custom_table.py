"""A table for a paper: chosen rows and columns, with the directions side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import pandas as pd

from nuseg.errors import NusegError, unknown_name
from nuseg.plan.grid import Pair
from nuseg.plan.rows import LEADERBOARD, Row
from nuseg.reporting import cells, wording
from nuseg.reporting.cells import Column
from nuseg.reporting.columns import COUNT_RATIO, GAP_CLOSED, Metric
from nuseg.reporting.comparison import Comparison
from nuseg.reporting.frames import ROW_KEY, write_csv
from nuseg.reporting.row_keys import direction_key, named, named_rows, row_key
from nuseg.reporting.sheets import Sheet, latex_float, markdown_table
from nuseg.reporting.study import SOURCE_ONLY, TARGET_TRAINED, Study
from nuseg.specs.runs import SELECTIONS
from nuseg.support.atomic import write_text

MEAN = "mean"
SUFFIXES = (".md", ".tex", ".csv")


@dataclass(frozen=True)
class CustomTable:
    sheet: Sheet
    frame: pd.DataFrame

    @property
    def markdown(self) -> str:
        return markdown_table(self.sheet) + "\n"

    @property
    def latex(self) -> str:
        return latex_float(self.sheet, self.sheet.caption)

    def save(self, out: Path, replace: bool = False) -> list[Path]:
        """In the form that `out`'s suffix names, or else in all three."""
        out = Path(out)
        if out.is_dir():
            raise NusegError(f"{out} is a folder. Name a file in it, such as {out / 'mine'}.")
        one = out.suffix.lower() in SUFFIXES
        files = [out] if one else [out.with_name(out.name + suffix) for suffix in SUFFIXES]
        for file in files:
            if file.exists() and not replace:
                raise NusegError(
                    f"{file} exists. Choose another name, or add --replace to lose it."
                )
        for file in files:
            if file.suffix.lower() == ".csv":
                write_csv(file, self.frame)
            else:
                write_text(file, self.markdown if file.suffix.lower() == ".md" else self.latex)
        return files


@dataclass(frozen=True)
class _Choice:
    """A column: a metric's mean, its `gain` over the reference, or that gain's `p`."""

    metric: Metric
    kind: str = ""

    @property
    def heading(self) -> str:
        name = self.metric.title.removesuffix(" %")
        return {"": self.metric.title, "gain": f"{name} gain", "p": f"p, {name}"}[self.kind]

    def column(self, scores: Comparison, reference: Row) -> Column:
        if self.metric == COUNT_RATIO:
            return cells.plain(COUNT_RATIO, scores.count_ratio)
        if self.metric == GAP_CLOSED:
            return cells.plain(GAP_CLOSED, scores.gap_closed)
        scores = scores.using(self.metric)
        if not self.kind:
            return cells.means(scores)
        tests = scores.against(reference)
        return cells.p_values(tests) if self.kind == "p" else cells.gains(self.metric, tests)

    def csv_columns(self, reference: Row) -> list[str]:
        name = self.metric.name
        if self.metric in (COUNT_RATIO, GAP_CLOSED):
            return [name]
        stem = f"{name}_vs_{row_key(reference)}" if self.kind else name
        return [f"{stem}_p"] if self.kind == "p" else [stem, f"{stem}_low", f"{stem}_high"]


def custom_table(
    results: Path | str,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    reference: str | None = None,
    directions: Sequence[str] = (),
    selection: str = "last",
) -> CustomTable:
    """From a folder that holds a recipe's scores.csv. docs/tables.md lists the names."""
    if selection not in SELECTIONS:
        raise unknown_name("selection rule", selection, SELECTIONS)
    study = Study.load(Path(results))
    shown = _rows(study, rows)
    usual = ["iou", "iou_gain"] if reference or study.find(SOURCE_ONLY) else ["iou"]
    chosen = named("column", columns or usual, _choices(study))
    base, needed = SOURCE_ONLY, shown
    if any(choice.kind for choice in chosen):
        [base] = named_rows([reference or row_key(SOURCE_ONLY)], [*study.rows, *shown])
        needed = [*shown, base]
    elif reference:
        raise NusegError(f"No column is compared with {reference}. Add one, such as iou_gain.")
    scopes = [
        Comparison(study, shown, pairs, selection=selection)
        for pairs in _scopes(study, needed, directions)
    ]
    pairs = list(dict.fromkeys(pair for scores in scopes for pair in scores.pairs))
    overall = Comparison(study, shown, pairs, selection=selection)

    made = [choice.column(scores, base) for scores in scopes for choice in chosen]
    sheet = Sheet(
        key="nuseg-results",
        caption="Nuclei segmentation on the target's test patients.",
        header=["Method", *[choice.heading for choice in chosen] * len(scopes)],
        blocks=[cells.lines(shown, made)],
        notes=_notes(overall, chosen, base),
        groups=[wording.directions_name(scores.pairs) for scores in scopes],
    )
    return CustomTable(sheet, _frame(scopes, chosen, base))


def _rows(study: Study, keys: Sequence[str]) -> list[Row]:
    """`key=Label` renames a row. With no keys, the rows of Table 1."""
    if not keys:
        if not (rows := study.tables.get("table1") or study.rows):
            raise NusegError(f"No row of the {study.recipe} recipe is finished. Run the workflow.")
        return rows
    labels = {key.strip(): label.strip() for key, _, label in (key.partition("=") for key in keys)}
    return [
        replace(row, label=label or _full_label(study, row))
        for row, label in zip(named_rows(list(labels), study.rows), labels.values(), strict=True)
    ]


def _full_label(study: Study, row: Row) -> str:
    """An ablation's "w/o …" names no method once it has left its own table."""
    whole = study.find(Row(row.method))
    return f"{whole.label} {row.label}" if whole and row.label.startswith("w/") else row.label


def _choices(study: Study) -> dict[str, _Choice]:
    choices = {
        "_".join(filter(None, [metric.name, kind])): _Choice(metric, kind)
        for metric in study.metrics
        for kind in ("", "gain", "p")
    }
    if study.has_counts:
        choices[COUNT_RATIO.name] = _Choice(COUNT_RATIO)
    if study.find(SOURCE_ONLY) and study.find(TARGET_TRAINED):
        choices[GAP_CLOSED.name] = _Choice(GAP_CLOSED)
    return choices


def _scopes(study: Study, rows: list[Row], keys: Sequence[str]) -> list[list[Pair]]:
    """The directions of each group of columns. `mean` is over those named, or else over all."""
    known = {direction_key(pair): [pair] for pair in study.scored_pairs}
    run = [p for p in study.scored_pairs if all((row, p) in study.trainings for row in rows)]
    usual = [pair for pair in study.pairs if pair in run] or run or study.scored_pairs
    scopes = named("direction", keys or list(map(direction_key, usual)), known | {MEAN: []})
    single = [pair for pairs in scopes for pair in pairs]
    averaged = single or run or usual
    for pair, row in product(averaged, rows):
        if (row, pair) not in study.trainings:
            raise NusegError(
                f"{row_key(row)} has no scores for {direction_key(pair)}. Leave out that row or "
                f"that direction, or add the row to the config's table '{LEADERBOARD}'."
            )
    return [pairs or averaged for pairs in scopes]


def _notes(overall: Comparison, chosen: list[_Choice], reference: Row) -> list[str]:
    kinds = {choice.kind for choice in chosen}
    metrics = {choice.metric for choice in chosen}
    notes = {
        wording.basis(overall): True,
        **dict.fromkeys(wording.interval_notes(overall), "" in kinds),
        f"Gains are over {wording.row_name(reference)}, on the same images.": kinds != {""},
        "Their intervals are 95%.": kinds - {""} == {"gain"} and overall.has_intervals,
        wording.P_NOTE: "p" in kinds and overall.has_intervals,
        wording.COUNT_NOTE: COUNT_RATIO in metrics,
        wording.GAP_NOTE: GAP_CLOSED in metrics,
        wording.ORACLE_NOTE: overall.selection == "oracle",
    }
    cautions = wording.data_cautions(overall.study, overall.pairs)
    return [note for note, applies in notes.items() if applies] + cautions


def _frame(scopes: list[Comparison], chosen: list[_Choice], reference: Row) -> pd.DataFrame:
    """One line per row. Each figure's column starts with its direction."""
    metrics = [metric for metric in scopes[0].study.metrics if metric in [c.metric for c in chosen]]
    names = [name for choice in chosen for name in choice.csv_columns(reference)]
    parts = [pd.DataFrame(cells.csv_lines(s, metrics, [reference]).values()) for s in scopes]
    keys = [direction_key(s.pairs[0]) if len(s.pairs) == 1 else MEAN for s in scopes]
    figures = {
        key: part.reindex(columns=names).add_prefix(f"{key}_")
        for key, part in zip(keys, parts, strict=True)
    }
    return pd.concat([parts[0][["label", *ROW_KEY]], *figures.values()], axis=1).round(5)
