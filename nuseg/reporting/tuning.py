"""What the trials of `snakemake tune` chose, and what choosing without labels would lose."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from nuseg.errors import NusegError
from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.columns import IOU
from nuseg.reporting.frames import read_csv
from nuseg.reporting.sheets import Entry, Sheet
from nuseg.reporting.study import Study
from nuseg.specs.layout import Layout

SCORES = ("iou", "published_iou", "source_only_iou", "label_free_iou")
HEADER = [
    *("Method", "Chosen settings", "In these tables", "Trials", "Chosen", "Published settings"),
    *("Over source-only", "Chosen without labels", "Lost without labels"),
]


@dataclass(frozen=True)
class Choice:
    """One method's line of choices.csv. Scores are means on the validation patients."""

    settings: dict[str, Any]
    trials: int
    iou: float
    published_iou: float
    source_only_iou: float
    label_free_iou: float


@dataclass(frozen=True)
class Tuning:
    choices: dict[str, Choice]
    pairs: list[Pair]

    @classmethod
    def load(cls, results: Path) -> Self:
        """With no choices if the recipe's folder holds none."""
        layout = Layout(results)
        if not layout.choices.is_file():
            return cls({}, [])
        trials = read_csv(layout.trials, ["method", "trial", "source", "target"])
        counts = trials.groupby("method").trial.nunique()
        lines = read_csv(layout.choices, ["method", "settings", *SCORES], SCORES)
        try:
            choices = {
                method: Choice(dict(json.loads(settings)), int(counts[method]), *scores)
                for method, settings, *scores in lines.itertuples(index=False)
            }
        except (ValueError, TypeError, KeyError) as error:
            raise NusegError(
                f"Cannot read {layout.choices}: {error}. Run `snakemake tune` again."
            ) from error
        return cls(choices, list(dict.fromkeys(zip(trials.source, trials.target, strict=True))))

    def behind(self, study: Study, row: Row) -> Choice | None:
        """The row's choice, if the row was trained with those very settings."""
        choice, used = self.choices.get(row.method), study.settings.get(row.method)
        if choice is None or used is None or row.variant or row.backbone:
            return None
        return choice if used | choice.settings == used else None


def tuning_sheets(study: Study, tuning: Tuning) -> list[Sheet]:
    """One sheet, or none without trials."""
    if not tuning.choices:
        return []
    labels = {row.method: row.label for row in study.rows if not (row.variant or row.backbone)}
    lines = [
        [
            labels.get(method, method),
            ", ".join(f"{name}={json.dumps(value)}" for name, value in choice.settings.items()),
            "yes" if tuning.behind(study, Row(method)) else "no",
            str(choice.trials),
            *map(IOU.show, (choice.iou, choice.published_iou)),
            IOU.show(choice.iou - choice.source_only_iou, signed=True),
            *map(IOU.show, (choice.label_free_iou, choice.iou - choice.label_free_iou)),
        ]
        for method, choice in sorted(tuning.choices.items(), key=lambda item: -item[1].iou)
    ]
    losses = [c.iou - c.label_free_iou for c in tuning.choices.values() if c.trials > 1]
    notes = [
        f"Means over {', '.join(map(wording.direction_name, tuning.pairs))}, one run each. The "
        "chosen trial has the best IoU, so it flatters the method, and choosing it uses target "
        "labels. Without labels, the choice is the trial that agrees most with the method's others."
    ]
    if losses:
        notes.append(f"That loses {IOU.show(fmean(losses))} IoU points on average.")
    blocks = [[list(map(Entry, line)) for line in lines]]
    return [Sheet("tuning", "IoU % on validation patients", HEADER, blocks, notes, names=3)]
