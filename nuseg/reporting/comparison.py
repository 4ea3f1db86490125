"""The statistics of some rows, in one direction or averaged over several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Self

import numpy as np

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting.columns import COUNTS, IOU, Metric
from nuseg.reporting.intervals import ALPHA, Design, Estimate, Series, estimate, holm
from nuseg.reporting.study import NUSEG_UDA, SOURCE_ONLY, TARGET_TRAINED, Study

REFERENCES = (SOURCE_ONLY, NUSEG_UDA)


@dataclass(frozen=True)
class Test:
    difference: Estimate
    p: float  # Holm-corrected


@dataclass(frozen=True)
class Comparison:
    """One metric under one selection rule. `listed` affects Holm's correction and `best` alone."""

    study: Study
    listed: Sequence[Row]
    pairs: Sequence[Pair]
    metric: Metric = IOU
    selection: str = "last"

    @classmethod
    def of(cls, study: Study, table: str, pair: Pair | None = None) -> Self:
        """A table's rows in one direction, or else over all of the table's."""
        return cls(study, study.tables[table], [pair] if pair else study.directions[table])

    def using(self, metric: Metric, selection: str | None = None) -> Self:
        return replace(self, metric=metric, selection=selection or self.selection)

    def each_direction(self) -> dict[Pair, Self]:
        return {pair: replace(self, pairs=[pair]) for pair in self.pairs}

    @cached_property
    def rows(self) -> list[Row]:
        return [row for row in self.listed if self.has(row)]

    @cached_property
    def designs(self) -> dict[str, Design]:
        """By target."""
        return {pair[1]: self.study.direction(pair).design for pair in self.pairs}

    @property
    def patients(self) -> int:
        return sum(design.patients for design in self.designs.values())

    @property
    def has_intervals(self) -> bool:
        return all(design.has_intervals for design in self.designs.values())

    def has(self, row: Row) -> bool:
        return all(
            (row, pair) in self.study.trainings
            and (row, self.selection) in self.study.direction(pair).scores
            for pair in self.pairs
        )

    def series(self, row: Row) -> list[Series]:
        directions = map(self.study.direction, self.pairs)
        return [found.series(row, self.metric.name, self.selection) for found in directions]

    def value(self, row: Row) -> float:
        if not self.has(row):
            return np.nan
        return fmean(series.design.mean(series.test) for series in self.series(row))

    def mean(self, row: Row) -> Estimate:
        if not self.has(row):
            return Estimate(np.nan)
        return estimate(self.series(row), self.metric.least_noise**2)

    def difference(self, row: Row, reference: Row) -> Estimate:
        gains = _differences(self.series(row), self.series(reference))
        return estimate(gains, 2 * self.metric.least_noise**2)

    def over_final_weights(self, row: Row) -> Estimate:
        """What the selection rule adds. Both sides are of one run, so no floor applies."""
        last = self.using(self.metric, "last")
        return estimate(_differences(self.series(row), last.series(row)), floor=0)

    def against(self, reference: Row, among: list[Row] | None = None) -> dict[Row, Test]:
        """Each other row's paired difference from `reference`, corrected as one family."""
        if not self.has(reference):
            return {}
        rows = [row for row in among or self.rows if row != reference]
        differences = [self.difference(row, reference) for row in rows]
        corrected = holm([difference.p for difference in differences])
        return dict(zip(rows, map(Test, differences, corrected, strict=True), strict=True))

    @cached_property
    def best(self) -> set[Row]:
        """Rows that cannot be told from the best with the same labels. Ceilings do not compete."""
        best: set[Row] = set()
        rivals = [row for row in self.rows if row.group != "ceiling"]
        for percent in {row.labelled_pct for row in rivals}:
            group = [row for row in rivals if row.labelled_pct == percent]
            if self.has_intervals and len(group) > 1:
                top = max(group, key=lambda row: self.metric.sign * self.value(row))
                tests = self.against(top, group)
                best |= {top, *(row for row, test in tests.items() if test.p >= ALPHA)}
        return best

    @cached_property
    def strongest_ceiling(self) -> Row:
        ceilings = [row for row in self.study.rows if row.group == "ceiling"]
        return max(filter(self.has, ceilings), key=self.value, default=TARGET_TRAINED)

    def gap_closed(self, row: Row, ceiling: Row = TARGET_TRAINED) -> float:
        """NaN unless the ceiling lies above the floor."""
        floor = self.value(SOURCE_ONLY)
        gap = self.value(ceiling) - floor
        return (self.value(row) - floor) / gap if gap > 0 else np.nan

    def count_ratio(self, row: Row) -> float:
        """Nuclei found over nuclei drawn, in all of a direction's test images together."""
        if not (self.study.has_counts and self.has(row)):
            return np.nan
        ratios = []
        for direction in map(self.study.direction, self.pairs):
            counts = direction.scores[row, self.selection]
            found, drawn = (direction.design.mean(counts[name]) for name in COUNTS)
            ratios.append(found / drawn if drawn else np.nan)
        return fmean(ratios)

    def repeats_below(self, row: Row, reference: Row) -> int:
        gains = _differences(self.series(row), self.series(reference))
        return sum(int((gain.design.by_repeat(gain.test) < 0).sum()) for gain in gains)


def _differences(first: list[Series], second: list[Series]) -> list[Series]:
    return [ours - theirs for ours, theirs in zip(first, second, strict=True)]
