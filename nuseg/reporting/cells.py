"""What every kind of table puts in its cells, so that one figure looks the same in all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.columns import ABSENT, COUNT_RATIO, GAP_CLOSED, Metric
from nuseg.reporting.comparison import REFERENCES, Comparison, Test
from nuseg.reporting.frames import ROW_KEY
from nuseg.reporting.row_keys import row_key
from nuseg.reporting.sheets import Entry

Column = Callable[[Row], Entry]
Columns = dict[str, Column]  # by heading

GAIN_PARTS = ("", "_low", "_high", "_p")


def means(scores: Comparison) -> Column:
    return lambda row: Entry(wording.show_mean(scores.metric, scores.mean(row)), row in scores.best)


def gains(metric: Metric, tests: Mapping[Row, Test]) -> Column:
    texts = {row: wording.show_difference(metric, test.difference) for row, test in tests.items()}
    return lambda row: Entry(texts.get(row, ABSENT))


def p_values(tests: Mapping[Row, Test]) -> Column:
    return lambda row: Entry(wording.show_p(tests[row].p) if row in tests else ABSENT)


def plain(metric: Metric, value: Callable[[Row], float], signed: bool = False) -> Column:
    return lambda row: Entry(metric.show(value(row), signed))


def lines(rows: Iterable[Row], columns: Iterable[Column]) -> list[list[Entry]]:
    return [[Entry(wording.row_name(row)), *(cell(row) for cell in columns)] for row in rows]


def interval_columns(metrics: Sequence[Metric]) -> list[str]:
    """The names in `csv_lines` of all but the means themselves."""
    return [
        *(f"{metric.name}_{part}" for metric in metrics for part in ("low", "high", "best")),
        *(
            f"{metric.name}_vs_{row_key(reference)}{part}"
            for metric in metrics
            for reference in REFERENCES
            for part in GAIN_PARTS
        ),
    ]


def csv_lines(
    iou: Comparison, metrics: Sequence[Metric], references: Sequence[Row] = REFERENCES
) -> dict[Row, dict[str, Any]]:
    """Each row's figures, in the units of scores.csv."""
    generated = {name for pair in iou.pairs for name in pair} & set(iou.study.generated)
    found: dict[Row, dict[str, Any]] = {
        row: {
            **{name: getattr(row, name) for name in ["label", *ROW_KEY]},
            COUNT_RATIO.name: iou.count_ratio(row),
            GAP_CLOSED.name: iou.gap_closed(row),
            "repeats": iou.study.repeats,
            "patients": iou.patients,
            "tissue": "generated" if generated else "real",
        }
        for row in iou.rows
    }
    for metric in metrics if found else ():
        scores, name = iou.using(metric), metric.name
        for row, line in found.items():
            mean = scores.mean(row)
            line.update({name: mean.value, f"{name}_low": mean.low, f"{name}_high": mean.high})
            line[f"{name}_best"] = row in scores.best if scores.has_intervals else None
        for reference in references:
            for row, test in scores.against(reference).items():
                gain = test.difference
                names = [f"{name}_vs_{row_key(reference)}{part}" for part in GAIN_PARTS]
                found[row].update(
                    zip(names, (gain.value, gain.low, gain.high, test.p), strict=True)
                )
    return found
