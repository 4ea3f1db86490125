"""The figures that need only a study, and show no data set's pixels."""

import math
import textwrap
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.comparison import REFERENCES, Comparison
from nuseg.reporting.drawing import MUTED, Drawing, LeftOut, canvas
from nuseg.reporting.intervals import ALPHA, Estimate, Noise
from nuseg.reporting.study import Study

# Okabe and Ito's colours, which colour-blind readers can tell apart.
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
WITHOUT_LABELS = {"joint": "source_only", "cellseg_ssda": "cellseg_uda", "nuseg_ssda": "nuseg_uda"}
LINE_HEIGHT = 0.165
LOSS_COLUMNS = 4


def plots(study: Study) -> dict[str, Callable[[], Drawing]]:
    makers = (
        *(paired_gains, label_fractions, oracle_selection),
        *(accuracy_and_time, validation_curves, loss_curves),
    )
    return {make.__name__: partial(make, study) for make in makers}


def paired_gains(study: Study) -> Drawing:
    rows = _table1(study)
    references = [row for row in rows if row in REFERENCES]
    if not references or len(rows) < 2:
        raise LeftOut("It needs source_only or nuseg_uda, and another row of Table 1.")
    figure = canvas(len(study.pairs) * (len(rows) * LINE_HEIGHT + 0.75))
    panels = figure.subplots(len(study.pairs), len(references), sharey=True, squeeze=False)
    for pair, line in zip(study.pairs, panels, strict=True):
        iou = Comparison(study, "table1", pair)
        for reference, axes in zip(references, line, strict=True):
            for row, test in iou.against(reference).items():
                _whisker(
                    axes, test.difference, rows.index(row), GROUP_COLOURS[row.group], test.p < ALPHA
                )
            _list_rows(axes, rows)
            axes.set_title(wording.direction_name(pair))
            axes.set_xlabel(f"IoU points over {reference.label}")
    return Drawing(
        figure,
        "Paired gains on the same test images, final weights."
        + _intervals(study, " A filled point has a Holm-corrected p below 0.05."),
    )


def label_fractions(study: Study) -> Drawing:
    rows = [row for row in study.tables.get("table2", []) if row.group != "ceiling"]
    if not rows:
        raise LeftOut("It needs a semi-supervised row of Table 2.")
    series: dict[str, list[Row]] = {}
    for row in rows:
        unlabelled = Row(WITHOUT_LABELS.get(row.method, row.method), row.variant, row.backbone)
        series.setdefault(row.label, [unlabelled] if study.find(unlabelled) else []).append(row)
    figure, panels = _by_direction(study, 3.0)
    for pair, axes in zip(study.pairs, panels, strict=True):
        iou = Comparison(study, "table2", pair)
        for index, (label, members) in enumerate(series.items()):
            members.sort(key=lambda row: row.labelled_pct)
            means = [iou.mean(row) for row in members]
            axes.errorbar(
                [row.labelled_pct + 1.1 * (index - (len(series) - 1) / 2) for row in members],
                [100 * mean.value for mean in means],
                [100 * mean.margin for mean in means] if iou.noise.known else None,
                color=COLOURS[index % len(COLOURS)],
                marker=MARKERS[index % len(MARKERS)],
                elinewidth=0.5,
                label=label,
            )
        for ceiling in [row for row in iou.rows if row.group == "ceiling"]:
            axes.axhline(100 * iou.mean(ceiling).value, color="black", ls="--", label=ceiling.label)
        axes.set_xticks(sorted({row.labelled_pct for line in series.values() for row in line}))
        axes.set(xlabel="Target images with labels, %", ylabel="IoU %")
    _legend(figure, panels[0])
    return Drawing(
        figure,
        "IoU against the labelled share of the target's training images. At 0% stands each "
        "method's unsupervised form." + _intervals(study),
    )


def oracle_selection(study: Study) -> Drawing:
    rows = _table1(study)
    figure, panels = _by_direction(study, len(rows) * LINE_HEIGHT * 1.3 + 1, sharey=True)
    rules = (
        ("oracle", "oracle (uses target labels)", COLOURS[3], -0.17),
        ("source_val", "source_val", COLOURS[0], 0.17),
    )
    for pair, axes in zip(study.pairs, panels, strict=True):
        last = Comparison(study, "table1", pair)
        for selection, label, colour, shift in rules:
            chosen = Comparison(study, "table1", pair, selection=selection)
            gains = {row: chosen.scores(row) - last.scores(row) for row in chosen.rows}
            if not gains:
                raise LeftOut(f"It needs scores under {selection} selection.")
            noise = Noise(last.noise.design, np.array(list(gains.values())))
            for row, gain in gains.items():
                _whisker(axes, noise.mean(gain), rows.index(row) + shift, colour, filled=True)
            axes.plot([], [], "o", color=colour, label=label)
        _list_rows(axes, rows)
        axes.set_xlabel("IoU points over the final weights")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return Drawing(
        figure,
        "What choosing a checkpoint adds. Oracle selection chooses on labelled target images, "
        "which an unsupervised method would not have." + _intervals(study),
    )


def accuracy_and_time(study: Study) -> Drawing:
    styles = _styles(_table1(study))
    timed = study.runs[study.runs.train_seconds > 0]
    seconds = timed.groupby("training").train_seconds.mean()
    figure, panels = _by_direction(study, _legend_height(styles))
    shown = set()
    for pair, axes in zip(study.pairs, panels, strict=True):
        iou = Comparison(study, "table1", pair)
        for row, style in styles.items():
            if (training := study.trainings[row, pair]) in seconds.index:
                axes.plot(seconds[training], 100 * iou.mean(row).value, ls="", ms=6, **style)
                shown.add(training)
        axes.set(xlabel="Training time, seconds", ylabel="IoU %", xlim=(0, None))
    if not shown:
        raise LeftOut("It needs a row of Table 1 whose training was timed.")
    _legend(figure, panels[0])
    machines = sorted(set(map(wording.machine, timed[timed.training.isin(shown)].itertuples())))
    mixed = " Times from different machines are not comparable." if len(machines) > 1 else ""
    return Drawing(
        figure,
        "IoU against the wall time of one training, test-time steps aside. "
        f"Timed on {'; '.join(machines)}.{mixed}",
    )


def validation_curves(study: Study) -> Drawing:
    styles = _styles(_table1(study))
    curves = dict(list(study.curves.groupby(["kind", "training", "series"])))
    figure, panels = _by_direction(study, _legend_height(styles))
    for pair, axes in zip(study.pairs, panels, strict=True):
        for training, row in _trainings(study, pair).items():
            if (curve := curves.get(("validation", training, pair[1]))) is not None:
                axes.plot(curve.step, 100 * curve.value, lw=0.9, ms=4, **styles[row])
        axes.set(xlabel="Step", ylabel="Target validation IoU %")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if not panels[0].lines:
        raise LeftOut("It needs a row of Table 1 that kept snapshots.")
    _legend(figure, panels[0])
    return Drawing(
        figure,
        "IoU on the target's validation patients during training, averaged over the repeats. "
        "Only oracle selection sees these curves.",
    )


def loss_curves(study: Study) -> Drawing:
    _table1(study)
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


def _table1(study: Study) -> list[Row]:
    if not study.tables.get("table1"):
        raise LeftOut("It needs a row of Table 1.")
    return study.tables["table1"]


def _trainings(study: Study, pair: tuple[str, str]) -> dict[str, Row]:
    """Table 1's trainings, each with the first row that reads it out."""
    first: dict[str, Row] = {}
    for row in study.tables["table1"]:
        first.setdefault(study.trainings[row, pair], row)
    return first


def _by_direction(study: Study, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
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


def _styles(rows: list[Row]) -> dict[Row, dict[str, Any]]:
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


def _legend_height(styles: dict[Row, dict[str, Any]]) -> float:
    return max(2.8, 0.155 * len(styles) + 0.4)


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")


def _whisker(axes: Axes, estimate: Estimate, place: float, colour: str, filled: bool) -> None:
    ends = 100 * np.array([estimate.low, estimate.value, estimate.high])
    face = colour if filled or np.isnan(estimate.error) else "white"
    axes.plot(ends, [place] * 3, color=colour, marker="o", markevery=[1], markerfacecolor=face)


def _list_rows(axes: Axes, rows: list[Row]) -> None:
    axes.axvline(0, color=MUTED, lw=0.8, zorder=1)
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    axes.grid(True)


def _intervals(study: Study, more: str = "") -> str:
    if study.repeats == 1:
        return " One repeat gives no intervals."
    return f" Lines are 95% intervals over patients and training runs.{more}"
