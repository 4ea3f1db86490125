"""The colours, panels and legends that the plots share."""

import math
from itertools import cycle
from typing import Any

import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.drawing import MUTED, LeftOut, canvas
from nuseg.reporting.intervals import Estimate
from nuseg.reporting.study import Study

COLOURS = seaborn.color_palette("colorblind", 8).as_hex()
GROUP_COLOURS = {
    "floor": "#777777",
    "baseline": "#56b4e9",
    "paper": "#0033a0",
    "modern": "#009e73",
    "ours": "#d55e00",
    "ceiling": "#000000",
}
MARKERS = "os^vDPX<>p*h"


def table1_rows(study: Study) -> list[Row]:
    if not study.tables.get("table1"):
        raise LeftOut("It needs a row of Table 1.")
    return study.tables["table1"]


def by_direction(study: Study, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    columns = min(len(study.pairs), 2)
    lines = math.ceil(len(study.pairs) / columns)
    figure = canvas(height * lines)
    panels = list(figure.subplots(lines, columns, sharey=sharey, squeeze=False).flat)
    for pair, axes in zip(study.pairs, panels, strict=False):
        axes.set_title(wording.direction_name(pair))
        axes.grid()
    for spare in panels[len(study.pairs) :]:
        spare.remove()
    return figure, panels[: len(study.pairs)]


def row_styles(rows: list[Row]) -> dict[Row, dict[str, Any]]:
    """A colour for each group of methods, and a marker for each row within it."""
    markers = {group: cycle(MARKERS) for group in GROUP_COLOURS}
    return {
        row: {
            "color": GROUP_COLOURS[row.group],
            "marker": next(markers[row.group]),
            "markeredgecolor": "white",
            "markeredgewidth": 0.3,
            "label": row.label,
        }
        for row in rows
    }


def legend_height(styles: dict[Row, dict[str, Any]]) -> float:
    return max(2.8, 0.155 * len(styles) + 0.4)


def side_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")


def whisker(axes: Axes, estimate: Estimate, place: float, colour: str, filled: bool) -> None:
    ends = 100 * np.array([estimate.low, estimate.value, estimate.high])
    face = colour if filled or np.isnan(estimate.error) else "white"
    axes.plot(ends, [place] * 3, color=colour, marker="o", markevery=[1], markerfacecolor=face)


def list_rows(axes: Axes, rows: list[Row]) -> None:
    axes.axvline(0, color=MUTED, lw=0.8, zorder=1)
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    axes.grid(True)


def interval_caption(study: Study, marked: bool = False) -> str:
    if study.repeats == 1:
        return " One repeat gives no intervals."
    filled = " A filled point has a Holm-corrected p below 0.05." if marked else ""
    return f" Lines are 95% intervals over patients and seeds.{filled}"
