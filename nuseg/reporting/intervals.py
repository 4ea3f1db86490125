"""Intervals that count both which patients were tested and the variance between seeds.

docs/protocol.md derives the estimator. Everything here is NumPy on the scores of one row, or on
the differences between two, so no third row can change an interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, fdtri, stdtr, stdtrit

LEVEL = 0.95
ALPHA = 0.05
UPPER_QUARTILE = 0.75


@dataclass(frozen=True)
class Estimate:
    """A mean or a difference. `error` is NaN where the noise cannot be estimated."""

    value: float
    error: float = np.nan
    freedom: float = np.nan

    @property
    def margin(self) -> float:
        return float(stdtrit(self.freedom, (1 + LEVEL) / 2) * self.error)

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin

    @property
    def p(self) -> float:
        """Two-sided, against a true value of zero."""
        if self.error == 0:
            return float(self.value == 0)
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.error))


class Design:
    """Who was tested when. Each argument has one item per score: per repeat and test image."""

    def __init__(self, repeats: ArrayLike, patients: ArrayLike, images: ArrayLike) -> None:
        repeat, patient, image = (
            np.unique(np.asarray(labels), return_inverse=True)[1]
            for labels in (repeats, patients, images)
        )
        self.repeats, self.patients = int(repeat.max()) + 1, int(patient.max()) + 1
        self.images = int(image.max()) + 1
        self.has_intervals = self.repeats > 1 and self.patients > 1
        # Each image counts once, however many repeats tested it.
        self.weights = 1 / (np.bincount(image)[image] * self.images)
        self._repeat = repeat
        self._visit = repeat * self.patients + patient
        self._counts = np.bincount(self._visit, minlength=self.repeats * self.patients)
        self._tested = self._counts.reshape(self.repeats, self.patients) > 0

        # The share of one patient's variance, and of one run's, that reaches a mean.
        self.patient_share = float(np.square(np.bincount(patient, self.weights)).sum())
        self.run_share = float(np.square(np.bincount(repeat, self.weights)).sum())

        # What `variances` makes of a unit effect of each patient calibrates its sums of squares.
        averaging = self._tested / self._tested.sum(1, keepdims=True)
        seen_with = self._tested.T @ averaging / self._tested.sum(0)[:, None]
        within = np.eye(self.patients) - seen_with
        self._within_scale = float(np.square(within).sum())
        spread = float(np.square(within.T @ within).sum())
        self.patient_freedom = self._within_scale**2 / spread if spread else 0.0
        self._leak = float(averaging.var(0, ddof=1).sum()) if self.repeats > 1 else np.nan

    def mean(self, scores: np.ndarray) -> float:
        """Summed exactly, so that a published figure rounds the same way on every machine."""
        return math.fsum((self.weights * scores).tolist())

    def by_repeat(self, scores: np.ndarray) -> np.ndarray:
        """The mean over each repeat's images."""
        return np.bincount(self._repeat, scores) / np.bincount(self._repeat)

    def variances(self, scores: np.ndarray) -> tuple[float, float, float]:
        """Variance between patients, between repeats, and the part of the second due to the first.

        Folds hold different patients, so repeats would differ even if every seed gave one model.
        """
        totals = np.bincount(self._visit, scores, minlength=self._counts.size)
        visits = (totals / np.maximum(self._counts, 1)).reshape(self._tested.shape)
        by_repeat = visits.sum(1) / self._tested.sum(1)
        residuals = (visits - by_repeat[:, None]) * self._tested
        by_patient = residuals.sum(0) / self._tested.sum(0)
        patients = np.square(by_patient).sum() / self._within_scale if self._within_scale else 0.0
        return float(patients), float(by_repeat.var(ddof=1)), float(patients * self._leak)


@dataclass(frozen=True)
class Series:
    """One row's scores in one direction, or the differences between two rows'.

    `test` has an item for each of the design's. `validation` is (repeats, patients): the mean of
    each of the target's validation patients, if every repeat scored the same images.
    """

    target: str
    design: Design
    test: np.ndarray
    validation: np.ndarray | None = None

    def __sub__(self, other: Series) -> Series:
        if self.validation is None or other.validation is None:
            return Series(self.target, self.design, self.test - other.test)
        return Series(
            self.target, self.design, self.test - other.test, self.validation - other.validation
        )

    def seed_variance(self, floor: float) -> tuple[float, float]:
        """The variance between runs, and the patients' part that was subtracted to find it."""
        _, between, leaked = self.design.variances(self.test)
        if self.validation is None:
            return max(between - leaked, floor), leaked
        # A bad run can spare the few validation patients. It then shows as a spread between the
        # test folds that their patients cannot explain.
        freedoms = self.design.repeats - 1, self.design.patient_freedom
        unexplained = between - (leaked and leaked * fdtri(*freedoms, LEVEL))
        return max(_shared_variance(self.validation), unexplained, floor), 0.0


def _shared_variance(scores: np.ndarray) -> float:
    """What runs do to all patients alike: the mean covariance between two columns of `scores`.

    What a run does to one patient alone is a part of the variance between the tested patients.
    """
    repeats, patients = scores.shape
    if patients == 1:
        return float(scores.var(ddof=1))
    centred = scores - scores.mean(0)
    products = np.square(centred.sum(1)).sum() - np.square(centred).sum()
    return float(products / ((repeats - 1) * patients * (patients - 1)))


def estimate(directions: Sequence[Series], floor: float) -> Estimate:
    """The mean over directions, with equal weights. `floor` is the least seed variance of each."""
    value = fmean(series.design.mean(series.test) for series in directions)
    if not all(series.design.has_intervals for series in directions):
        return Estimate(value)
    weight = len(directions) ** -2

    # Directions with one target test the same patients, so their scores are added first.
    patients = []
    for target, design in {series.target: series.design for series in directions}.items():
        total = np.sum([series.test for series in directions if series.target == target], axis=0)
        variance = design.variances(total)[0] * design.patient_share * weight
        patients.append((variance, design.patient_freedom))
    patient_variance, patient_freedom = _satterthwaite(patients)

    # Each direction has seeds of its own.
    spreads, subtracted = [], 0.0
    for series in directions:
        seeds, leaked = series.seed_variance(floor)
        share = series.design.run_share * weight
        spreads.append(((seeds + leaked) * share, series.design.repeats - 1.0))
        subtracted += leaked * share
    spread, seed_freedom = _satterthwaite(spreads)

    # A few repeats often understate the seed variance, and it must not then also earn the
    # patients' many degrees of freedom. So those are counted as if it lay at its upper quartile.
    upper = spread * seed_freedom / chdtri(seed_freedom, UPPER_QUARTILE) - subtracted
    _, freedom = _satterthwaite([(patient_variance, patient_freedom), (upper, seed_freedom)])
    return Estimate(value, math.sqrt(patient_variance + max(spread - subtracted, 0)), freedom)


def _satterthwaite(parts: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The sum of independent variances, each with its degrees of freedom, and the sum's own."""
    total = math.fsum(variance for variance, _ in parts)
    if total == 0:
        return 0.0, 1.0
    return total, 1 / sum((part / total) ** 2 / freedom for part, freedom in parts if part)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down adjustment. A NaN stays one, and is no member of the family."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
