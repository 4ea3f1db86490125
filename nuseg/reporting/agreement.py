"""Did I reproduce it? A study's rows beside the published ones, on the same images."""

from dataclasses import dataclass

import numpy as np

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.columns import ABSENT, IOU
from nuseg.reporting.comparison import Comparison
from nuseg.reporting.intervals import Design, Estimate
from nuseg.reporting.sheets import Entry, Sheet
from nuseg.reporting.study import Study

HEADER = ["Method", "Your IoU %", "Published", "Difference", "Expected spread", "Outcome"]
# In IoU: about twice what seeds gave on one fold (docs/results.md).
MOST_RUN_NOISE = 0.02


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
    for pair in [pair for pair in study.pairs if pair in published.pairs and study.rows]:
        ours, theirs = study.direction(pair), published.direction(pair)
        shared = ours.tested.intersection(theirs.tested)
        if shared.empty:
            continue
        images = shared.get_level_values("image")
        design = Design(shared.get_level_values("repeat"), images, images)
        for row in study.rows:
            table = next((name for name, rows in published.tables.items() if row in rows), None)
            if table:
                reference = Comparison(published, table, pair)
                before = reference.scores(row)[theirs.tested.get_indexer(shared)]
                now = ours.scores[row, "last"][IOU.name][ours.tested.get_indexer(shared)]
                difference = reference.noise.retrained(design, now - before, MOST_RUN_NOISE)
                found.append(Agreement(row, pair, design.mean(now), difference))
    return found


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
