"""Did I reproduce it? A study's rows beside the published ones, on the same images."""

import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.columns import ABSENT, IOU
from nuseg.reporting.intervals import Design, Estimate
from nuseg.reporting.sheets import Entry, Sheet
from nuseg.reporting.study import Study

HEADER = ["Method", "Your IoU %", "Published", "Difference", "Expected spread", "Outcome"]


@dataclass(frozen=True)
class Agreement:
    row: Row
    pair: Pair
    yours: float
    difference: Estimate

    @property
    def judged(self) -> bool:
        return not np.isnan(self.difference.error)

    @property
    def outside(self) -> bool:
        return abs(self.difference.value) > self.difference.margin


def agreements(study: Study, published: Study) -> list[Agreement]:
    """For each row and direction that both hold, over the repeats and images that both tested."""
    found = []
    for pair in [pair for pair in study.scored_pairs if pair in published.scored_pairs]:
        ours, theirs = study.direction(pair), published.direction(pair)
        shared = ours.tested.intersection(theirs.tested)
        if shared.empty:
            continue
        images = shared.get_level_values("image")
        design = Design(shared.get_level_values("repeat"), images, images)
        comparable = study.protocol == published.protocol and theirs.design.has_intervals
        variances, freedom = _seed_variances(published, pair) if comparable else ({}, np.nan)
        for row in study.rows:
            if (row, pair) in study.trainings and (row, pair) in published.trainings:
                before = theirs.series(row, IOU.name).test[theirs.tested.get_indexer(shared)]
                now = ours.series(row, IOU.name).test[ours.tested.get_indexer(shared)]
                error = math.sqrt(2 * variances.get(row, np.nan) * design.run_share)
                difference = Estimate(design.mean(now - before), error, freedom)
                found.append(Agreement(row, pair, design.mean(now), difference))
    return found


def _seed_variances(study: Study, pair: Pair) -> tuple[dict[Row, float], float]:
    """Each row's, but no less than the mean of all, which has the degrees of freedom given."""
    trainings = {row: name for (row, its), name in study.trainings.items() if its == pair}
    direction, floor = study.direction(pair), IOU.least_noise**2
    own = {row: direction.series(row, IOU.name).seed_variance(floor)[0] for row in trainings}
    usual, freedom = fmean(own.values()), len(set(trainings.values())) * (study.repeats - 1)
    return {row: max(variance, usual) for row, variance in own.items()}, freedom


def agreement_sheets(found: list[Agreement]) -> list[Sheet]:
    return [
        Sheet(
            key="-".join(["reproduced", *pair]),
            caption=wording.direction_name(pair),
            header=HEADER,
            blocks=[[_line(agreement) for agreement in found if agreement.pair == pair]],
        )
        for pair in dict.fromkeys(agreement.pair for agreement in found)
    ]


def differing_settings(study: Study, published: Study) -> list[str]:
    return [
        f"Your run has {name}: {getattr(study, name)}, and the published one has "
        f"{getattr(published, name)}, so the rows need not agree."
        for name in ("steps", "split")
        if getattr(study, name) != getattr(published, name)
    ]


def _line(agreement: Agreement) -> list[Entry]:
    difference, outside = agreement.difference, agreement.outside
    texts = [
        wording.row_name(agreement.row),
        IOU.show(agreement.yours),
        IOU.show(agreement.yours - difference.value),
        IOU.show(difference.value, signed=True),
        f"± {IOU.show(difference.margin)}" if agreement.judged else ABSENT,
        "⚠ outside" if outside else "within" if agreement.judged else "not judged",
    ]
    return [Entry(text, bold=outside) for text in texts]
