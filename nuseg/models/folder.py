"""A model's folder: model.json and weights.safetensors."""

import hashlib
import logging
import os
from pathlib import Path
from typing import Any

import torch

from nuseg.errors import NusegError
from nuseg.heads.registry import find_head
from nuseg.methods.base import Method
from nuseg.methods.loading import method_class
from nuseg.models.description import (
    COPY_AGAIN,
    DESCRIPTION_FILE,
    Description,
    Normalisation,
    parse_description,
)
from nuseg.models.devices import default_device
from nuseg.models.model import Model, inference_state, load_inference_state
from nuseg.models.tensor_files import read_tensors, write_tensors
from nuseg.networks.backbones import build_segmenter
from nuseg.networks.standardiser import Standardiser
from nuseg.specs.runs import Training
from nuseg.support.atomic import write_text

log = logging.getLogger(__name__)

WEIGHTS_FILE = "weights.safetensors"
GENERAL = "general"
GENERAL_FOLDER = Path(__file__).with_name(GENERAL)
# No trained network ends in so many zeros, but a copy that was cut off on a full disk does.
_ZEROED_TAIL = bytes(1024)

PathLike = str | os.PathLike[str]


def save_model(folder: Path, model: Model, training: Training, data: dict[str, Any]) -> None:
    """`data` says what the model was trained on, and under which licences."""
    kind, state = type(model.networks), inference_state(model.networks)
    method_predicts = kind.predict is not Method.predict or kind.refine is not Method.refine
    if not method_predicts:
        state = {name: value for name, value in state.items() if name.startswith("segmenter.")}
    write_tensors(folder / WEIGHTS_FILE, state)
    scaling = {name: value.flatten().tolist() for name, value in model.standardise.named_buffers()}
    description = Description(
        network=training.recipe.backbone,
        head=model.head.name,
        normalisation=Normalisation.model_validate(scaling),
        mpp=model.mpp,
        appearances=model.appearances,
        stains=model.stains,
        method=training.method,
        settings=training.settings,
        method_predicts=method_predicts,
        auxiliary_width=training.recipe.auxiliary_width,
        steps=training.recipe.steps,
        seed=training.seed,
        data=data,
        weights_sha256=hashlib.sha256((folder / WEIGHTS_FILE).read_bytes()).hexdigest(),
    )
    write_text(folder / DESCRIPTION_FILE, description.model_dump_json(indent=2) + "\n")


def model_folder(model: PathLike) -> Path:
    """The folder of that name or, for "general", the ready-made model's."""
    folder = Path(model).expanduser()
    if (folder / DESCRIPTION_FILE).is_file():
        if folder == Path(GENERAL):
            log.warning("Using the model in %s, not the ready-made one.", folder.absolute())
        return folder
    if str(folder).lower() == GENERAL:
        return GENERAL_FOLDER
    raise NusegError(
        f"{model} is not a model: it has no {DESCRIPTION_FILE}. "
        f"Give the folder that `nuseg train --out` wrote, or '{GENERAL}' for the ready-made model."
    )


def describe(folder: Path) -> Description:
    file = folder / DESCRIPTION_FILE
    return parse_description(file.read_bytes(), file)


def load_model(folder: PathLike, device: torch.device | str | None = None) -> Model:
    """Open a folder that training wrote, or "general", on a GPU if there is one. Works offline."""
    folder = model_folder(folder)
    file, weights = folder / DESCRIPTION_FILE, folder / WEIGHTS_FILE
    description, state, content = describe(folder), read_tensors(weights), weights.read_bytes()
    if not _is_intact(content, description) or not all(v.isfinite().all() for v in state.values()):
        raise NusegError(f"{weights} is damaged, or is another model's. {COPY_AGAIN}")
    try:
        networks = _blank_networks(description)
        load_inference_state(networks, state)
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise NusegError(
            f"{file} does not describe {WEIGHTS_FILE} ({error!r}). {COPY_AGAIN}"
        ) from error
    standardise = Standardiser()
    for name, buffer in standardise.named_buffers():
        buffer.copy_(torch.tensor(getattr(description.normalisation, name)).view(3, 1, 1))

    device = torch.device(device) if device else default_device()
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Model(
        networks.eval(),
        standardise.to(device),
        description.method,
        description.mpp,
        identity=hashlib.sha256(file.read_bytes() + content).hexdigest(),
        appearances=description.appearances,
        stains=description.stains,
    )


def _is_intact(weights: bytes, description: Description) -> bool:
    if description.weights_sha256 is None:
        return not weights.endswith(_ZEROED_TAIL)
    return hashlib.sha256(weights).hexdigest() == description.weights_sha256


def _blank_networks(description: Description) -> Method:
    head, width = find_head(description.head), description.auxiliary_width
    segmenter = build_segmenter(description.network, len(head.outputs), True, head.logits)
    if not description.method_predicts:
        return Method(segmenter, width, head_name=head.name)
    settings = description.settings | {"head_name": head.name}
    return method_class(description.method)(segmenter, width, **settings)
