"""Intervals that count both which patients were tested and the luck of a training run.

docs/protocol.md derives the estimator. Everything here is NumPy on one table's scores.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

LEVEL = 0.95
ALPHA = 0.05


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
        # Each image counts once, however many repeats tested it.
        self.weights = 1 / (np.bincount(image)[image] * (image.max() + 1))
        self._repeat = repeat
        self._visit = repeat * self.patients + patient
        self._images = np.bincount(self._visit, minlength=self.repeats * self.patients)
        self._tested = self._images.reshape(self.repeats, self.patients) > 0

        # The share of one patient's variance, and of one run's, that reaches a mean.
        self.patient_share = float(np.square(np.bincount(patient, self.weights)).sum())
        self.run_share = float(np.square(np.bincount(repeat, self.weights)).sum())

        # What `_split` makes of a unit effect of each patient calibrates its sums of squares.
        averaging = self._tested / self._tested.sum(1, keepdims=True)
        seen_with = self._tested.T @ averaging / self._tested.sum(0)[:, None]
        within = np.eye(self.patients) - seen_with
        self._within_scale = float(np.square(within).sum())
        spread = float(np.square(within.T @ within).sum())
        self.patient_freedom = self._within_scale**2 / spread if spread else 0.0
        self._leak = float(averaging.var(0, ddof=1).sum()) if self.repeats > 1 else np.nan

    def mean(self, scores: np.ndarray) -> float:
        """Summed exactly, so that a published figure rounds the same way on every machine."""
        return math.fsum(self.weights * scores)

    def by_repeat(self, scores: np.ndarray) -> np.ndarray:
        """The mean over each repeat's images."""
        return np.bincount(self._repeat, scores) / np.bincount(self._repeat)

    def variances(self, scores: np.ndarray) -> tuple[float, float, float]:
        """Variance between patients, between repeats, and the part of the second due to the first.

        Folds hold different patients, so repeats would differ even if training involved no luck.
        """
        totals = np.bincount(self._visit, scores, minlength=self._images.size)
        visits = (totals / np.maximum(self._images, 1)).reshape(self._tested.shape)
        by_repeat = visits.sum(1) / self._tested.sum(1)
        residuals = (visits - by_repeat[:, None]) * self._tested
        by_patient = residuals.sum(0) / self._tested.sum(0)
        patients = np.square(by_patient).sum() / self._within_scale if self._within_scale else 0.0
        return float(patients), float(by_repeat.var(ddof=1)), float(patients * self._leak)


class Noise:
    """Estimates for the rows of one table, with run noise pooled over `pool`: (runs, scores)."""

    def __init__(self, design: Design, pool: np.ndarray) -> None:
        self.design = design
        self.known = design.repeats > 1 and design.patients > 1
        if not self.known:
            return
        count = len(pool)
        # With a single row there is no interaction, and its own repeats must serve.
        deviations = pool - pool.mean(0) if count > 1 else pool
        others = max(count - 1, 1)
        _, between, leaked = np.sum([design.variances(row) for row in deviations], 0) / others
        self.interaction = float(between)
        self.run_variance = max(float(between - leaked), 0.0)
        self.run_freedom = others * (design.repeats - 1)

        # Luck that all of a repeat's runs share cancels in a difference, but not in a mean.
        _, between, leaked = design.variances(pool.mean(0))
        self.shared_variance = max(between - leaked - self.run_variance / count, 0.0)

    def mean(self, scores: np.ndarray) -> Estimate:
        return self._estimate(scores, runs=1)

    def difference(self, scores: np.ndarray, reference: np.ndarray) -> Estimate:
        return self._estimate(scores - reference, runs=2)

    def retrained(self, design: Design, differences: np.ndarray, most: float = np.inf) -> Estimate:
        """A row's difference from itself trained again, on the same images: run noise alone.

        The whole interaction is used. It bounds that noise from above, and is never zero by chance.
        But it also holds how methods suit folds, which retraining repeats, so `most` caps the
        standard deviation of a run.
        """
        value = design.mean(differences)
        if not self.known:
            return Estimate(value)
        variance = min(self.interaction, most**2)
        return Estimate(value, np.sqrt(2 * variance * design.run_share), self.run_freedom)

    def _estimate(self, scores: np.ndarray, runs: int) -> Estimate:
        design = self.design
        value = design.mean(scores)
        if not self.known:
            return Estimate(value)
        parts = [
            (design.variances(scores)[0] * design.patient_share, design.patient_freedom),
            (runs * self.run_variance * design.run_share, self.run_freedom),
            (self.shared_variance * design.run_share if runs == 1 else 0, design.repeats - 1),
        ]
        variance = sum(part for part, _ in parts)
        if variance == 0:
            return Estimate(value, 0.0, self.run_freedom)
        satterthwaite = variance**2 / sum(part**2 / freedom for part, freedom in parts if part)
        # Run noise that comes out small by chance must not also earn the patients' freedom.
        return Estimate(value, np.sqrt(variance), min(satterthwaite, self.run_freedom))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down adjustment. A NaN stays one, and is no member of the family."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
