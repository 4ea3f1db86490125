"""Score one run's predictions."""

from collections.abc import Iterator
from pathlib import Path

from nuseg.data.samples import Sample
from nuseg.data.sets.splits import patient_of
from nuseg.runs.fold import Fold, mask_of
from nuseg.scoring.evaluation import score_files
from nuseg.scoring.metrics import METRICS
from nuseg.specs.layout import Layout
from nuseg.specs.runs import SELECTIONS, Readout, Run
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import csv_text


def score_run(run: Run, layout: Layout) -> None:
    folder = layout.run(run)
    header = ["readout", "selection", "image", "patient", *METRICS]
    tested, validated = [header], [header]
    for readout in () if folder.divergence.exists() else run.readouts:
        fold = Fold(layout, run, readout.dataset)
        places = {rule: folder.predictions(readout, rule) for rule in SELECTIONS}
        tested += _rows(readout, fold.test, places)
        validated += _rows(
            readout, fold.validation, {"last": folder.validation_predictions(readout)}
        )
    write_text(folder.validation_scores, csv_text(validated))
    if not run.trial:
        write_text(folder.scores, csv_text(tested))


def _rows(readout: Readout, samples: list[Sample], places: dict[str, Path]) -> Iterator[list[str]]:
    for sample in samples:
        # Rules often choose the same snapshot.
        scores: dict[bytes, dict[str, float]] = {}
        for selection, place in places.items():
            mask = place / f"{sample.name}.tif"
            content = mask.read_bytes()
            if content not in scores:
                scores[content] = score_files(mask, mask_of(sample), sample.mpp)
            values = [f"{scores[content][metric]:.6f}" for metric in METRICS]
            yield [readout.name, selection, sample.name, patient_of(sample), *values]
