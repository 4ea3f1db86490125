"""The figures that need only a study, and show no data set's pixels."""

from collections.abc import Callable
from functools import partial

from nuseg.plan.rows import LEADERBOARD, Row
from nuseg.reporting import wording
from nuseg.reporting.columns import IOU
from nuseg.reporting.comparison import REFERENCES, Comparison
from nuseg.reporting.curves import loss_curves, validation_curves
from nuseg.reporting.drawing import Drawing, LeftOut, canvas
from nuseg.reporting.intervals import ALPHA
from nuseg.reporting.panels import (
    COLOURS,
    GROUP_COLOURS,
    MARKERS,
    by_direction,
    interval_caption,
    legend_height,
    list_rows,
    row_styles,
    side_legend,
    table1_rows,
    whisker,
)
from nuseg.reporting.ranking_plot import leaderboard
from nuseg.reporting.study import Study

WITHOUT_LABELS = {"joint": "source_only", "cellseg_ssda": "cellseg_uda", "nuseg_ssda": "nuseg_uda"}
LINE_HEIGHT = 0.165


def plots(study: Study) -> dict[str, Callable[[], Drawing]]:
    makers = (
        *([leaderboard] if LEADERBOARD in study.tables else []),
        *(paired_gains, label_fractions, oracle_selection),
        *(accuracy_and_time, validation_curves, loss_curves),
    )
    return {make.__name__: partial(make, study) for make in makers}


def paired_gains(study: Study) -> Drawing:
    rows = table1_rows(study)
    references = [row for row in rows if row in REFERENCES]
    if not references or len(rows) < 2:
        raise LeftOut("It needs source_only or nuseg_uda, and another row of Table 1.")
    figure = canvas(len(study.pairs) * (len(rows) * LINE_HEIGHT + 0.75))
    panels = figure.subplots(len(study.pairs), len(references), sharey=True, squeeze=False)
    for pair, line in zip(study.pairs, panels, strict=True):
        iou = Comparison.of(study, "table1", pair)
        for reference, axes in zip(references, line, strict=True):
            for row, test in iou.against(reference).items():
                whisker(
                    axes, test.difference, rows.index(row), GROUP_COLOURS[row.group], test.p < ALPHA
                )
            list_rows(axes, rows)
            axes.set_title(wording.direction_name(pair))
            axes.set_xlabel(f"IoU points over {reference.label}")
    return Drawing(
        figure,
        "Paired gains on the same test images, final weights."
        + interval_caption(study, marked=True),
    )


def label_fractions(study: Study) -> Drawing:
    rows = [row for row in study.tables.get("table2", []) if row.group != "ceiling"]
    if not rows:
        raise LeftOut("It needs a semi-supervised row of Table 2.")
    plain = study.tables["table1"]
    series: dict[str, list[Row]] = {}
    for row in rows:
        unlabelled = Row(WITHOUT_LABELS.get(row.method, row.method), row.variant, row.backbone)
        series.setdefault(row.label, [unlabelled] if unlabelled in plain else []).append(row)
    figure, panels = by_direction(study, 3.0)
    for pair, axes in zip(study.pairs, panels, strict=True):
        iou = Comparison.of(study, "table2", pair)
        for index, (label, members) in enumerate(series.items()):
            members.sort(key=lambda row: row.labelled_pct)
            means = [iou.mean(row) for row in members]
            axes.errorbar(
                [row.labelled_pct + 1.1 * (index - (len(series) - 1) / 2) for row in members],
                [100 * mean.value for mean in means],
                [100 * mean.margin for mean in means] if iou.has_intervals else None,
                color=COLOURS[index % len(COLOURS)],
                marker=MARKERS[index % len(MARKERS)],
                elinewidth=0.5,
                label=label,
            )
        for ceiling in [row for row in iou.rows if row.group == "ceiling"]:
            axes.axhline(100 * iou.value(ceiling), color="black", ls="--", label=ceiling.label)
        axes.set_xticks(sorted({row.labelled_pct for line in series.values() for row in line}))
        axes.set(xlabel="Target images with labels, %", ylabel="IoU %")
    side_legend(figure, panels[0])
    return Drawing(
        figure,
        "IoU against the labelled share of the target's training images. At 0% stands each "
        "method's unsupervised form." + interval_caption(study),
    )


def oracle_selection(study: Study) -> Drawing:
    rows = table1_rows(study)
    figure, panels = by_direction(study, len(rows) * LINE_HEIGHT * 1.3 + 1, sharey=True)
    rules = (
        ("oracle", "oracle (uses target labels)", COLOURS[3], -0.17),
        ("source_val", "source_val", COLOURS[0], 0.17),
    )
    for pair, axes in zip(study.pairs, panels, strict=True):
        for selection, label, colour, shift in rules:
            chosen = Comparison.of(study, "table1", pair).using(IOU, selection)
            if not chosen.rows:
                raise LeftOut(f"It needs scores under {selection} selection.")
            for row in chosen.rows:
                gain = chosen.over_final_weights(row)
                whisker(axes, gain, rows.index(row) + shift, colour, filled=True)
            axes.plot([], [], "o", color=colour, label=label)
        list_rows(axes, rows)
        axes.set_xlabel("IoU points over the final weights")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return Drawing(
        figure,
        "What choosing a checkpoint adds. Oracle selection chooses on labelled target images, "
        "which an unsupervised method would not have." + interval_caption(study),
    )


def accuracy_and_time(study: Study) -> Drawing:
    styles = row_styles(table1_rows(study))
    timed = study.runs[study.runs.train_seconds > 0]
    seconds = timed.groupby("training").train_seconds.min()
    figure, panels = by_direction(study, legend_height(styles))
    shown = set()
    for pair, axes in zip(study.pairs, panels, strict=True):
        iou = Comparison.of(study, "table1", pair)
        for row, style in styles.items():
            if (training := study.trainings[row, pair]) in seconds.index:
                axes.plot(seconds[training], 100 * iou.value(row), ls="", ms=6, **style)
                shown.add(training)
        axes.set(xlabel="Training time, seconds", ylabel="IoU %", xlim=(0, None))
    if not shown:
        raise LeftOut("It needs a row of Table 1 whose training was timed.")
    side_legend(figure, panels[0])
    machines = sorted(set(map(wording.machine, timed[timed.training.isin(shown)].itertuples())))
    mixed = " Times from different machines are not comparable." if len(machines) > 1 else ""
    return Drawing(
        figure,
        "IoU against the training time of the quickest repeat, test-time steps aside. "
        f"Timed on {'; '.join(machines)}.{mixed}",
    )
