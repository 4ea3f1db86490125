"""`train`: one model from a labelled source and a lab's own images or slides."""

import json
import logging
import os
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import torch

from nuseg.data.checks.checking import require_sound
from nuseg.data.samples import DataSet
from nuseg.data.sets.opening import open_dataset, with_pixel_size
from nuseg.errors import NusegError
from nuseg.inference.before_after import write_comparison
from nuseg.models.devices import memory_advice, training_device
from nuseg.models.model import (
    DESCRIPTION_FILE,
    WEIGHTS_FILE,
    Model,
    load_inference_state,
    load_model,
    own_standardiser,
    save_model,
)
from nuseg.models.tensor_files import read_tensors
from nuseg.plan.config import load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import find_method
from nuseg.specs.runs import Training
from nuseg.support.atomic import atomic_path, write_text
from nuseg.training.domain import Tile
from nuseg.training.loop import Outcome, fit
from nuseg.training.provenance import provenance
from nuseg.training.tiles import (
    labelled_tiles,
    mention_unknown_pixel_sizes,
    pixel_size,
    unlabelled_tiles,
)
from nuseg.training.trainer import Trainer

log = logging.getLogger(__name__)

PAGE_FILE, HISTORY_FILE, PROVENANCE_FILE = "adaptation.html", "history.csv", "provenance.json"
MODEL_FILES = {DESCRIPTION_FILE, WEIGHTS_FILE, PAGE_FILE, HISTORY_FILE, PROVENANCE_FILE}
UNADAPTED = "source_only"
SHOWN_SIDE = 384


def train(
    source: str | Path,
    target: str | Path,
    out: str | Path,
    method: str = "stain_teacher",
    recipe: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    mpp: float | None = None,
    ignore_target_labels: bool = False,
    overwrite: bool = False,
) -> Model:
    """Train on `source`, adapt to `target`, and write the model to the folder `out`.

    Each data set is a built-in name or a folder, and all of it is used. `mpp` overrides the
    target's pixel size. A call that was stopped goes on from its last checkpoint when repeated.
    """
    out = Path(out).expanduser().resolve()
    _require_free(out, overwrite)
    given = {"recipe": recipe, "steps": steps}
    config = load_config({key: value for key, value in given.items() if value is not None})
    card = find_method(method)
    if ignore_target_labels and (card.trained_as or card.target_labels == "required"):
        raise NusegError(
            f"Method '{method}' learns from the target's masks. Leave out --ignore-target-labels, "
            "or choose an unsupervised method such as stain_teacher."
        )
    uses_labels = card.target_labels != "never" and not ignore_target_labels
    source_set, target_set = open_dataset(source), _open_target(target, mpp, uses_labels)
    require_sound(source_set)
    require_sound(target_set)
    labelled_set = target_set if card.trained_as else source_set
    if not any(sample.mask for sample in labelled_set.samples):
        raise NusegError(
            f"'{labelled_set.name}' has no masks for {method} to learn from. Put them in masks/, "
            "beside images/, or use --source monuseg."
        )

    training = _with_one_snapshot(
        training_for(config, find_method(card.trained_as or method), seed)
    )
    baseline = _with_one_snapshot(training_for(config, find_method(UNADAPTED), seed))
    model_mpp = pixel_size(source_set) or pixel_size(target_set)
    mention_unknown_pixel_sizes(source_set, model_mpp, "give it an mpp column in samples.csv")
    mention_unknown_pixel_sizes(target_set, model_mpp, "give --mpp")
    source_tiles = labelled_tiles(source_set, model_mpp)
    labelled = labelled_tiles(target_set, model_mpp)
    unlabelled = unlabelled_tiles(target_set, model_mpp, training.recipe.crop, seed)
    target_tiles = labelled + unlabelled
    masks = [sum(bool(sample.mask) for sample in d.samples) for d in (source_set, target_set)]
    log.info("Using %d source masks and %d target masks.", *masks)

    resume = out.with_name(f".{out.name}.resume")
    draft = resume / "model"
    shutil.rmtree(draft, ignore_errors=True)
    with training_device() as device, memory_advice(training.recipe):
        supervised = labelled if card.trained_as else source_tiles
        trainer = Trainer(training, supervised, target_tiles, device)
        outcome = fit(trainer, resume / "adapted", f"Training {method}")
        model = replace(_final_model(trainer, outcome, target_tiles, model_mpp), method=method)
        data = {
            "source": {"name": source_set.name, "licence": source_set.licence},
            "target": {"name": target_set.name, "licence": target_set.licence},
            "target_masks": masks[1],
        }
        save_model(draft, model, replace(training, method=method), data)
        write_text(draft / HISTORY_FILE, outcome.history.to_csv())

        before = model
        if method != UNADAPTED and source_tiles:
            before = _unadapted(baseline, source_tiles, target_tiles, resume, device, model_mpp)
        # Tiles whose labels the model learned would flatter it.
        shown = [tile.image[:SHOWN_SIDE, :SHOWN_SIDE] for tile in unlabelled or labelled]
        write_comparison(before, model, shown, draft / PAGE_FILE)
        record = provenance(device) | {
            "training": asdict(training),
            "settings": trainer.settings,
            "data": dict(zip(("source", "target"), trainer.data_checksums, strict=False)),
            "train_seconds": round(outcome.seconds, 2),
        }
        write_text(draft / PROVENANCE_FILE, json.dumps(record, indent=2) + "\n")

    _require_free(out, overwrite)
    with atomic_path(out) as place:
        draft.rename(place)
        if out.exists():
            shutil.rmtree(resume / "replaced", ignore_errors=True)
            out.rename(resume / "replaced")
    shutil.rmtree(resume)
    log.info("Wrote the model. %s shows what adaptation changed.", out / PAGE_FILE)
    return load_model(out)


def _open_target(target: str | Path, mpp: float | None, uses_labels: bool) -> DataSet:
    dataset = with_pixel_size(open_dataset(target), mpp)
    if uses_labels:
        return dataset
    return replace(dataset, samples=tuple(replace(sample, mask=None) for sample in dataset.samples))


def _with_one_snapshot(training: Training) -> Training:
    """There are no validation images to select on, so the model is the final weights."""
    return replace(training, recipe=replace(training.recipe, snapshots=1))


def _unadapted(
    training: Training,
    source: list[Tile],
    target: list[Tile],
    resume: Path,
    device: torch.device,
    mpp: float | None,
) -> Model:
    trainer = Trainer(training, source, device=device)
    outcome = fit(trainer, resume / "unadapted", f"Training {UNADAPTED} to compare with")
    return _final_model(trainer, outcome, target, mpp)


def _final_model(
    trainer: Trainer, outcome: Outcome, target: list[Tile], mpp: float | None
) -> Model:
    method = trainer.method.eval()
    load_inference_state(method, read_tensors(outcome.snapshots[trainer.steps_done]))
    if trainer.recipe.standardise == "own" and not method.uses_target:
        images = (tile.image for tile in target)
        method.standardise_target = own_standardiser(images, trainer.device)
    return Model(method, method.standardise_target, trainer.training.method, mpp)


def _require_free(out: Path, overwrite: bool) -> None:
    if out.is_file():
        raise NusegError(f"{out} is a file. Give --out a new or empty folder.")
    held = {path.name for path in out.glob("*")} - {".DS_Store"}
    if foreign := sorted(held - MODEL_FILES):
        raise NusegError(
            f"{out} holds files that are not a model's, such as {foreign[0]}. "
            "Give --out a new or empty folder."
        )
    if held and not overwrite:
        raise NusegError(
            f"{out} already holds a model. Give --out another folder, or add --overwrite."
        )
    if out == Path.cwd():
        raise NusegError("--out is the working folder. Name a folder in it, such as --out model.")
    # The model is built beside `out` and then takes its name.
    above = next((folder for folder in out.parents if folder.exists()), out)
    if out.is_mount() or not above.is_dir() or not os.access(above, os.W_OK):
        raise NusegError(
            f"Cannot create or replace the folder {out}. "
            "Give --out a new folder inside one that you can write to."
        )
