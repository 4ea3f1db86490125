"""Score one run's predictions."""

from nuseg.data.sets.splits import patient_of
from nuseg.runs.fold import Fold, mask_of
from nuseg.scoring.evaluation import score_files
from nuseg.scoring.metrics import METRICS
from nuseg.specs.layout import Layout
from nuseg.specs.runs import SELECTIONS, Run
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import csv_text


def score_run(run: Run, layout: Layout) -> None:
    folder = layout.run(run)
    rows = [["readout", "selection", "image", "patient", *METRICS]]
    for readout in run.readouts:
        for sample in Fold(layout, run, readout.dataset).test:
            # Rules often choose the same snapshot.
            scores: dict[bytes, dict[str, float]] = {}
            for selection in SELECTIONS:
                mask = folder.predictions(readout, selection) / f"{sample.name}.tif"
                content = mask.read_bytes()
                if content not in scores:
                    scores[content] = score_files(mask, mask_of(sample))
                values = [f"{scores[content][metric]:.6f}" for metric in METRICS]
                rows.append([readout.name, selection, sample.name, patient_of(sample), *values])
    write_text(folder.scores, csv_text(rows))
