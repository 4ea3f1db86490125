"""One table's statistics in one direction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting.columns import IOU, Metric
from nuseg.reporting.intervals import ALPHA, Estimate, Noise, holm
from nuseg.reporting.study import NUSEG_UDA, SOURCE_ONLY, TARGET_TRAINED, Study

REFERENCES = (SOURCE_ONLY, NUSEG_UDA)


@dataclass(frozen=True)
class Test:
    difference: Estimate
    p: float  # Holm-corrected


@dataclass(frozen=True)
class Comparison:
    """The rows that have scores under `selection`, in one metric. The table must have a row."""

    study: Study
    table: str
    pair: Pair
    metric: Metric = IOU
    selection: str = "last"

    @cached_property
    def rows(self) -> list[Row]:
        return [row for row in self.study.tables[self.table] if self.has(row)]

    @cached_property
    def noise(self) -> Noise:
        # Rows that read out one training share its luck, so that training counts once.
        pool: dict[str, np.ndarray] = {}
        for row in filter(self.has, [*self.rows, *REFERENCES]):
            pool.setdefault(self.study.trainings[row, self.pair], self.scores(row))
        return Noise(self.study.direction(self.pair).design, np.array(list(pool.values())))

    def has(self, row: Row) -> bool:
        return (row, self.selection) in self.study.direction(self.pair).scores

    def scores(self, row: Row) -> np.ndarray:
        return self.study.direction(self.pair).scores[row, self.selection][self.metric.name]

    def mean(self, row: Row) -> Estimate:
        return self.noise.mean(self.scores(row)) if self.has(row) else Estimate(np.nan)

    def difference(self, row: Row, reference: Row) -> Estimate:
        return self.noise.difference(self.scores(row), self.scores(reference))

    def against(self, reference: Row, among: list[Row] | None = None) -> dict[Row, Test]:
        """Each other row's paired difference from `reference`, corrected as one family."""
        if not self.has(reference):
            return {}
        rows = [row for row in among or self.rows if row != reference]
        differences = [self.difference(row, reference) for row in rows]
        corrected = holm([difference.p for difference in differences])
        return dict(zip(rows, map(Test, differences, corrected), strict=True))

    @cached_property
    def best(self) -> set[Row]:
        """Rows that cannot be told from the best with the same labels. Ceilings do not compete."""
        best: set[Row] = set()
        rivals = [row for row in self.rows if row.group != "ceiling"]
        for percent in {row.labelled_pct for row in rivals}:
            group = [row for row in rivals if row.labelled_pct == percent]
            if self.noise.known and len(group) > 1:
                top = max(group, key=lambda row: self.metric.sign * self.mean(row).value)
                tests = self.against(top, group)
                best |= {top, *(row for row, test in tests.items() if test.p >= ALPHA)}
        return best

    @cached_property
    def strongest_ceiling(self) -> Row:
        ceilings = [row for row in self.study.tables.get("table1", []) if row.group == "ceiling"]
        return max(
            filter(self.has, ceilings), key=lambda row: self.mean(row).value, default=TARGET_TRAINED
        )

    def gap_closed(self, row: Row, ceiling: Row = TARGET_TRAINED) -> float:
        """NaN unless the ceiling lies above the floor."""
        floor = self.mean(SOURCE_ONLY).value
        gap = self.mean(ceiling).value - floor
        return (self.mean(row).value - floor) / gap if gap > 0 else np.nan

    def repeats_below(self, row: Row, reference: Row) -> int:
        gains = self.noise.design.by_repeat(self.scores(row) - self.scores(reference))
        return int((gains < 0).sum())
