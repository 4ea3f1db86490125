"""Train one run of the grid, choose its snapshots, and predict its test folds."""

import json
import logging
import shutil
from dataclasses import asdict

import numpy as np
import torch

from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.samples import Sample
from nuseg.models.devices import memory_advice, training_device, work_clock
from nuseg.models.model import save_model
from nuseg.runs.fold import Fold, mask_of
from nuseg.runs.readouts import Evaluation
from nuseg.specs.layout import Layout, RunFolder
from nuseg.specs.runs import Run
from nuseg.support.atomic import atomic_path, write_text
from nuseg.training.domain import Tile
from nuseg.training.loop import fit
from nuseg.training.provenance import provenance
from nuseg.training.trainer import Trainer

log = logging.getLogger(__name__)


def train_run(run: Run, layout: Layout) -> None:
    """Create the run's `trained` folder, going on from any earlier attempt."""
    folder = layout.run(run)
    folds = {name: Fold(layout, run, name) for name in run.datasets}
    draft = RunFolder(folder.resume / "draft")
    shutil.rmtree(draft.path, ignore_errors=True)

    with training_device() as device, memory_advice(run.training.recipe):
        clock = work_clock(device)
        started = clock()
        trainer = _trainer(run, folds, device)
        outcome = fit(trainer, folder.resume, run.name)
        evaluation = Evaluation(run, folds, trainer.method, outcome.snapshots)
        evaluation.write_illustrations(draft)
        evaluation.write_predictions(draft)
        write_text(draft.history, outcome.history.to_csv())

        roles = {"source": run.source, "target": run.target}
        data = {
            role: {"name": name, "licence": folds[name].dataset.licence}
            for role, name in roles.items()
            if name
        }
        model = evaluation.model(run.target or run.source, max(outcome.snapshots))
        save_model(draft.model, model, run.training, data)
        record = provenance(device) | {
            "run": asdict(run),
            "settings": trainer.settings,
            "data": {name: fold.facts["checksum"] for name, fold in folds.items()},
            "train_seconds": round(outcome.seconds, 2),
            "total_seconds": round(clock() - started + outcome.earlier_seconds, 2),
        }
        write_text(draft.provenance, json.dumps(record, indent=2) + "\n")

    with atomic_path(folder.trained) as place:
        draft.trained.rename(place)
    shutil.rmtree(folder.resume)
    log.info("Trained %s in %.0f s.", run.name, record["total_seconds"])


def _trainer(run: Run, folds: dict[str, Fold], device: torch.device) -> Trainer:
    source = [_tile(sample, labelled=True) for sample in folds[run.source].train]
    target = []
    if run.target:
        # The other target masks are never opened.
        labelled = folds[run.target].split.labelled(run.labelled_pct)
        target = [_tile(sample, sample.name in labelled) for sample in folds[run.target].train]
    return Trainer(run.training, source, target, device)


def _tile(sample: Sample, labelled: bool) -> Tile:
    image: np.ndarray = read_image(sample.image)
    return Tile(image, read_labels(mask_of(sample), image.shape[:2]) if labelled else None)
