"""The plots of how training went: validation IoU and each loss term, by step."""

import math
import textwrap
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.drawing import Drawing, LeftOut, canvas
from nuseg.reporting.panels import (
    COLOURS,
    by_direction,
    legend_height,
    row_styles,
    side_legend,
    table1_rows,
)
from nuseg.reporting.study import Study

LOSS_COLUMNS = 4


def validation_curves(study: Study) -> Drawing:
    styles = row_styles(table1_rows(study))
    curves = dict(list(study.curves.groupby(["kind", "training", "series"])))
    figure, panels = by_direction(study, legend_height(styles))
    for pair, axes in zip(study.pairs, panels, strict=True):
        for training, row in _trainings(study, pair).items():
            if (curve := curves.get(("validation", training, pair[1]))) is not None:
                axes.plot(curve.step, 100 * curve.value, lw=0.9, ms=4, **styles[row])
        axes.set(xlabel="Step", ylabel="Target validation IoU %")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if not panels[0].lines:
        raise LeftOut("It needs a row of Table 1 that kept snapshots.")
    side_legend(figure, panels[0])
    return Drawing(
        figure,
        "IoU on the target's validation patients during training, averaged over the repeats. "
        "Only oracle selection sees these curves.",
    )


def loss_curves(study: Study) -> Drawing:
    table1_rows(study)
    pair, curves = study.pairs[0], study.curves
    losses = curves[(curves.kind == "loss") & ~curves.series.astype(str).str.startswith("watch_")]
    shown = {t: row for t, row in _trainings(study, pair).items() if t in set(losses.training)}
    if not shown:
        raise LeftOut("It needs a row of Table 1 that recorded its losses.")
    columns = min(len(shown), LOSS_COLUMNS)
    lines = math.ceil(len(shown) / columns)
    figure = canvas(1.75 * lines + 0.4)
    places = figure.add_gridspec(lines, columns)
    for index, (training, row) in enumerate(shown.items()):
        axes = figure.add_subplot(places[index])
        terms = losses[losses.training == training].groupby("series", sort=False)
        for (term, curve), colour in zip(terms, cycle(COLOURS)):
            size = curve.value.abs().where(curve.value != 0)
            if size.notna().any():
                dashes = "--" if curve.value.mean() < 0 else "-"
                axes.plot(curve.step, size, color=colour, ls=dashes, lw=0.9, label=str(term))
        axes.set_title(textwrap.fill(row.label, 26), fontsize=7)
        axes.tick_params(labelsize=6)
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        if axes.lines:
            _decades(axes)
        if index % columns == 0:
            axes.set_ylabel("Loss", fontsize=7)
        if index + columns >= len(shown):
            axes.set_xlabel("Step", fontsize=7)
    figure.suptitle(wording.direction_name(pair), fontsize=8.5)
    return Drawing(
        figure,
        "Each loss term as weighted in the total, averaged over the repeats. "
        "A dashed term is negative, and its size is drawn.",
    )


def _decades(axes: Axes) -> None:
    """A logarithmic axis, with the legend in room kept free below the curves."""
    sizes = np.log10(np.concatenate([np.asarray(line.get_ydata()) for line in axes.lines]))
    low, high = min(np.nanmin(sizes), np.nanmax(sizes) - 1), np.nanmax(sizes) + 0.1
    room = 0.1 + 0.13 * math.ceil(len(axes.lines) / 2)
    axes.set(yscale="log", ylim=(10 ** (low - room * (high - low)), 10**high))
    axes.yaxis.set_major_locator(LogLocator(numticks=5))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())
    tight = {"handlelength": 1, "handletextpad": 0.3, "columnspacing": 0.6, "labelspacing": 0.15}
    legend = axes.legend(loc="lower left", ncols=2, fontsize=5.5, borderaxespad=0, **tight)
    legend.set_in_layout(False)


def _trainings(study: Study, pair: tuple[str, str]) -> dict[str, Row]:
    """Table 1's trainings, each with the first row that reads it out."""
    first: dict[str, Row] = {}
    for row in study.tables["table1"]:
        first.setdefault(study.trainings[row, pair], row)
    return first
