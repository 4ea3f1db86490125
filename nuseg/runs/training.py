"""Train one run of the grid, choose its snapshots, and predict its test folds."""

import json
import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nuseg.data.samples import DataSet
from nuseg.models.devices import memory_advice, training_device, work_clock
from nuseg.models.folder import save_model
from nuseg.runs.fold import Fold
from nuseg.runs.readouts import Evaluation
from nuseg.specs.code_files import code_digest, training_code
from nuseg.specs.layout import Layout, RunFolder
from nuseg.specs.runs import Run
from nuseg.support.atomic import atomic_path, write_text
from nuseg.training.history import DivergenceError
from nuseg.training.trained import train_model

log = logging.getLogger(__name__)


def train_run(run: Run, layout: Layout) -> None:
    """Create the run's `trained` folder, going on from any earlier attempt."""
    folder = layout.run(run)
    folds = {name: Fold(layout, run, name) for name in run.datasets}
    draft = RunFolder(folder.resume / "draft")
    shutil.rmtree(draft.path, ignore_errors=True)
    record = {
        "run": asdict(run),
        "code": code_digest(training_code(run.training)),
        "data": {name: fold.facts["checksum"] for name, fold in folds.items()},
    }
    try:
        record = _train(run, folds, folder.resume, draft) | record
        log.info("Trained %s in %.0f s.", run.name, record["total_seconds"])
    except DivergenceError as error:
        # That some settings diverge is what a trial is there to find out.
        if not run.trial:
            raise
        log.info("%s diverged. %s", run.name, error)
        write_text(draft.divergence, f"{error}\n")
    write_text(draft.provenance, json.dumps(record, indent=2) + "\n")

    with atomic_path(folder.trained) as place:
        draft.trained.rename(place)
    shutil.rmtree(folder.resume)


def _train(run: Run, folds: dict[str, Fold], work: Path, draft: RunFolder) -> dict[str, Any]:
    """Fill `draft`, and give the training's provenance."""
    source = _training_set(folds[run.source], 100)
    target = _training_set(folds[run.target], run.labelled_pct) if run.target else None
    with training_device() as device, memory_advice(run.training.recipe):
        clock = work_clock(device)
        started = clock()
        trained = train_model(run.training, [source], target, work, device, title=run.name)
        evaluation = Evaluation(run, folds, trained)
        evaluation.write_illustrations(draft)
        evaluation.write_predictions(draft)
        write_text(draft.history, trained.outcome.history.to_csv())

        data = {
            role: {"name": dataset.name, "licence": dataset.licence}
            for role, dataset in (("source", source), ("target", target))
            if dataset
        }
        model = evaluation.model(run.readouts[0].dataset, run.training.recipe.steps)
        save_model(draft.model, model, run.training, data)
        shutil.copytree(work / "tensorboard", draft.trained / "tensorboard")
        seconds = clock() - started + trained.outcome.earlier_seconds
        return trained.provenance() | {"total_seconds": round(seconds, 2)}


def _training_set(fold: Fold, labelled_pct: int) -> DataSet:
    """The fold's training images. Masks beyond the labelled share are never opened."""
    labelled = set(fold.split.labelled(labelled_pct))
    samples = (s if s.name in labelled else replace(s, mask=None) for s in fold.train)
    return replace(fold.dataset, samples=tuple(samples))
