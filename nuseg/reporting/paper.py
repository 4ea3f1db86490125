"""The figures of Tables 1-4 in Haq, Ma and Huang (2023), keyed to our rows."""

import csv
from functools import cache
from pathlib import Path

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row

KIRC_TO_TNBC, TNBC_TO_KIRC = ("kirc", "tnbc"), ("tnbc", "kirc")
# The paper's own directions, and the two in which MoNuSeg stands in for its KIRC.
COUNTERPARTS = {
    KIRC_TO_TNBC: KIRC_TO_TNBC,
    TNBC_TO_KIRC: TNBC_TO_KIRC,
    ("monuseg", "tnbc"): KIRC_TO_TNBC,
    ("tnbc", "monuseg"): TNBC_TO_KIRC,
}


def paper_figures(table: str, row: Row, pair: Pair) -> dict[str, float]:
    """`iou`, `dice` and `hd` in the counterpart of `pair`; empty without one, or such a row."""
    return _all_figures().get((table, row, COUNTERPARTS[pair]), {}) if pair in COUNTERPARTS else {}


@cache
def _all_figures() -> dict[tuple[str, Row, Pair], dict[str, float]]:
    lines = Path(__file__).with_name("paper_tables.csv").read_text().splitlines()
    return {
        (
            line["table"],
            Row(line["method"], line["variant"], line["backbone"], int(line["labelled_pct"])),
            (line["source"], line["target"]),
        ): {metric: float(line[metric]) for metric in ("iou", "dice", "hd")}
        for line in csv.DictReader(lines)
    }
