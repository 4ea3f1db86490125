"""`train`: a model for a lab's own images, from labelled sources or from a saved model."""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nuseg.commands import model_destination as destination
from nuseg.commands.training_inputs import open_inputs
from nuseg.data.samples import DataSet
from nuseg.errors import NusegError
from nuseg.inference.before_after import write_comparison
from nuseg.models.description import Description
from nuseg.models.devices import training_device
from nuseg.models.folder import PathLike, describe, load_model, model_folder, save_model
from nuseg.models.model import Model
from nuseg.plan.config import Config, load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import Card, find_method
from nuseg.specs.runs import Training
from nuseg.support.atomic import write_text
from nuseg.training.trained import Trained, train_model

log = logging.getLogger(__name__)

UNADAPTED = "source_only"
SHOWN_SIDE = 384
# A trained model has little left to learn, and much to forget.
FURTHER_STEPS = 200
FURTHER_RECIPE = {"learning_rate": 0.0005, "encoder_share": 0.3, "exposure": 1.0}

Data = str | Path


def train(
    source: Data | Sequence[Data] | None = None,
    target: Data | None = None,
    out: Data | None = None,
    method: str = "stain_teacher",
    recipe: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    mpp: float | None = None,
    ignore_target_labels: bool = False,
    overwrite: bool = False,
    *,
    from_model: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Model:
    """Learn from `source`, adapt to `target`, and write the model to the folder `out`.

    Each data set is a built-in name or a folder, and all of it is used. `source` may be several,
    or none if training goes on `from_model`, a model's folder or "general". `mpp` overrides the
    target's pixel size, and `settings` the method's. A stopped call resumes when it is repeated.
    """
    if out is None:
        raise NusegError("Name a folder for the model with --out.")
    out = Path(out).expanduser().resolve()
    destination.require_free(out, overwrite)
    given = {"recipe": recipe, "steps": steps}
    overrides = {key: value for key, value in given.items() if value is not None}
    config = load_config(overrides, for_training=True)
    card = find_method(method)
    names = [source] if isinstance(source, str | Path) else list(source or ())
    work = destination.work_folder(out)
    draft = work / "model"

    with training_device() as device:
        start_folder = model_folder(from_model) if from_model else None
        start = load_model(start_folder, device) if start_folder else None
        origin = describe(start_folder) if start_folder else None
        training = _training(config, find_method(card.trained_as or method), seed, settings, origin)
        sources, target_set = open_inputs(
            card, names, target, mpp, ignore_target_labels, start, device
        )
        supervised = [target_set] if card.trained_as and target_set else sources
        trained = train_model(
            training,
            supervised,
            target_set,
            work / "adapted",
            device,
            start=start,
            title=f"Training {method}",
        )
        model = replace(trained.model(), method=method)
        shutil.rmtree(draft, ignore_errors=True)
        data = _credits(sources, target_set, origin)
        save_model(draft, model, replace(training, method=method), data)
        write_text(draft / destination.HISTORY_FILE, trained.outcome.history.to_csv())
        record = json.dumps(trained.provenance(), indent=2)
        write_text(draft / destination.PROVENANCE_FILE, record + "\n")
        shutil.copytree(work / "adapted" / destination.CURVES, draft / destination.CURVES)

        if target_set:
            before = start or model
            if sources and not start and method != UNADAPTED:
                plain = _training(config, find_method(UNADAPTED), seed)
                title = f"Training {UNADAPTED} to compare with"
                before = train_model(
                    plain, sources, target_set, work / "unadapted", device, title=title
                ).model()
            write_comparison(before, model, _shown(trained), draft / destination.PAGE_FILE)

    destination.publish(draft, out, overwrite)
    page = f" {out / destination.PAGE_FILE} shows what changed." if target_set else ""
    log.info("Wrote the model.%s", page)
    return load_model(out)


def _training(
    config: Config,
    card: Card,
    seed: int,
    settings: Mapping[str, Any] | None = None,
    start: Description | None = None,
) -> Training:
    """There are no validation images to select on, so only the final weights are kept."""
    settings, changes = dict(settings or {}), dict[str, Any](snapshots=1)
    if start:
        # A method with the binary head works out its own losses, which fit no other head.
        if card.defaults["head_name"] != "binary":
            settings.setdefault("head_name", start.head)
        if start.method_predicts or (card.defaults | settings)["head_name"] != start.head:
            raise NusegError(
                f"Method '{card.name}' cannot go on from this model, which {start.method} trained "
                f"with the {start.head} head. Leave out --method, or start from 'general'."
            )
        changes |= {"backbone": start.network} | FURTHER_RECIPE
        changes["steps"] = config["steps"] or FURTHER_STEPS
    training = training_for(config, card, seed, settings)
    return replace(training, recipe=replace(training.recipe, **changes))


def _credits(
    sources: list[DataSet], target: DataSet | None, start: Description | None
) -> dict[str, Any]:
    """What the model learned from. A model that it started from passes its licences on."""
    named = [{"name": dataset.name, "licence": dataset.licence} for dataset in sources]
    data: dict[str, Any] = {"source": named[0]} if len(named) == 1 else {"sources": named}
    if target:
        data["target"] = {"name": target.name, "licence": target.licence}
        data["target_masks"] = sum(bool(sample.mask) for sample in target.samples)
    if start:
        data["started_from"] = {"weights_sha256": start.weights_sha256, "data": start.data}
    return data


def _shown(trained: Trained) -> list[Any]:
    """Tiles whose labels the model learned would flatter it, so others are preferred."""
    tiles = [tile for tile in trained.target if tile.labels is None] or trained.target
    return [tile.image[:SHOWN_SIDE, :SHOWN_SIDE] for tile in tiles]
