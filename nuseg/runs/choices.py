"""From finished trials to each method's chosen settings."""

import csv
import json
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np
import yaml

from nuseg.data.labels.reading import read_labels
from nuseg.plan.grid import Grid
from nuseg.plan.trials import UNADAPTED, Trial, trials_of
from nuseg.runs.fold import Fold
from nuseg.specs.layout import Layout
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import csv_text

TRIAL_COLUMNS = [
    *("method", "trial", "settings", "published", "source", "target"),
    *("iou", "pq", "agreement", "diverged"),
]
CHOICE_COLUMNS = [
    *("method", "settings", "iou", "published_iou", "source_only_iou"),
    *("label_free_settings", "label_free_iou"),
]


@dataclass(frozen=True)
class Result:
    """A trial's means over the validation images. One that diverged found nothing, and has 0."""

    trial: Trial
    diverged: bool
    iou: float = 0.0
    pq: float = 0.0
    agreement: float = 0.0


def write_choices(grid: Grid) -> None:
    layout, trials = grid.layout, trials_of(grid)
    results = {
        method: _results(list(own), layout) for method, own in groupby(trials, lambda t: t.method)
    }
    lines = [_line(result) for own in results.values() for result in own]
    write_text(layout.trials, csv_text([TRIAL_COLUMNS, *lines]))

    unadapted = _mean(results.pop(UNADAPTED), "iou")
    lines, chosen = [], {}
    for method, own in results.items():
        by_number = [list(group) for _, group in groupby(own, lambda r: r.trial.number)]
        best, label_free = (_best(by_number, criterion) for criterion in ("iou", "agreement"))
        scores = (_mean(best, "iou"), _mean(by_number[0], "iou"), unadapted)
        without_labels = (_settings(label_free[0]), _figure(_mean(label_free, "iou")))
        lines.append([method, _settings(best[0]), *map(_figure, scores), *without_labels])
        if best[0].trial.settings:
            chosen[method] = best[0].trial.settings
    write_text(layout.choices, csv_text([CHOICE_COLUMNS, *lines]))
    frozen = {"recipe": grid.recipe_name, "recipes": {grid.recipe_name: {"settings": chosen}}}
    heading = (
        "# Chosen by `snakemake tune`. Copy this into config.yaml, or give it to --configfile."
    )
    text = yaml.safe_dump(frozen, sort_keys=False, default_flow_style=None, width=100)
    write_text(layout.chosen_settings, f"{heading}\n{text}")


def agreements(masks: list[np.ndarray]) -> list[float]:
    """Each mask's Dice with the pixels that at least half of them mark. Two empty ones agree."""
    ensemble = 2 * np.sum(masks, axis=0) >= len(masks)
    areas = [int(mask.sum() + ensemble.sum()) for mask in masks]
    shared = [int((mask & ensemble).sum()) for mask in masks]
    return [2 * both / area if area else 1.0 for both, area in zip(shared, areas, strict=True)]


def _results(trials: list[Trial], layout: Layout) -> list[Result]:
    """Of one method's trials, in their order."""
    results = {trial.run.name: Result(trial, diverged=True) for trial in trials}
    for pair in dict.fromkeys(trial.pair for trial in trials):
        ended = [t for t in trials if t.pair == pair and not layout.run(t.run).divergence.exists()]
        for trial, agreement in zip(ended, _mean_agreements(ended, layout), strict=True):
            with layout.run(trial.run).validation_scores.open(encoding="utf-8", newline="") as file:
                rows = list(csv.DictReader(file))
            iou, pq = (fmean(float(row[metric]) for row in rows) for metric in ("iou", "pq"))
            results[trial.run.name] = Result(trial, False, iou, pq, agreement)
    return list(results.values())


def _mean_agreements(trials: list[Trial], layout: Layout) -> list[float]:
    """From the predictions alone: no true mask is opened."""
    if not trials:
        return []
    folders = [layout.run(t.run).validation_predictions(t.run.readouts[0]) for t in trials]
    by_image = [
        agreements([read_labels(folder / f"{sample.name}.tif") > 0 for folder in folders])
        for sample in Fold(layout, trials[0].run, trials[0].pair[1]).validation
    ]
    return list(map(fmean, zip(*by_image, strict=True)))


def _best(candidates: list[list[Result]], criterion: str) -> list[Result]:
    """A tie goes to the earlier, and settings that diverged anywhere lose to any that did not."""
    return max(
        candidates, key=lambda own: (not any(r.diverged for r in own), _mean(own, criterion))
    )


def _mean(results: list[Result], score: str) -> float:
    return fmean(getattr(result, score) for result in results)


def _line(result: Result) -> list[Any]:
    trial = result.trial
    identity = [trial.method, trial.number, _settings(result), trial.number == 0, *trial.pair]
    return [*identity, *map(_figure, (result.iou, result.pq, result.agreement)), result.diverged]


def _settings(result: Result) -> str:
    return json.dumps(result.trial.settings, sort_keys=True)


def _figure(score: float) -> str:
    return f"{score:.6f}"
