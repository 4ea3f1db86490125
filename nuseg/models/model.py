"""A trained model, and its folder: model.json and weights.safetensors."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nuseg.errors import NusegError
from nuseg.methods.base import Method
from nuseg.methods.loading import method_class
from nuseg.models.devices import default_device
from nuseg.models.tensor_files import read_tensors, write_tensors
from nuseg.networks.backbones import build_segmenter
from nuseg.networks.standardiser import Standardiser
from nuseg.specs.runs import Training
from nuseg.support.atomic import write_text

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"


@dataclass(frozen=True)
class Model:
    """A method's trained networks with the input scaling of the domain that they are used on."""

    networks: Method
    standardise: Standardiser
    method: str
    mpp: float | None = None
    identity: str = ""
    refine: bool = True

    @property
    def stride(self) -> int:
        return self.networks.segmenter.stride

    @property
    def context(self) -> int:
        return self.networks.segmenter.context

    def logits(self, images: NDArray[np.uint8]) -> Tensor:
        """(N, C, H, W) for RGB images (N, H, W, 3)."""
        pixels = torch.tensor(np.ascontiguousarray(images), device=self.standardise.mean.device)
        predict = self.networks.refine if self.refine else self.networks.predict
        with torch.no_grad():
            return predict(pixels.permute(0, 3, 1, 2) / 255, self.standardise)

    def masks(self, images: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """(N, C, H, W): nuclei, then their cores if the model learned boundaries."""
        return (self.logits(images) > 0).cpu().numpy()


def own_standardiser(images: Iterable[NDArray[np.uint8]], device: torch.device) -> Standardiser:
    """Under `standardise: own`, the input scaling of a data set that training did not see."""
    own = Standardiser()
    own.fit([torch.tensor(image).permute(2, 0, 1) for image in images], per_channel=False)
    return own.to(device)


def inference_state(method: Method) -> dict[str, Tensor]:
    """The part of a method's state that prediction needs."""
    parts = {"segmenter", *method.inference_parts}
    return {k: v for k, v in method.state_dict().items() if k.partition(".")[0] in parts}


def load_inference_state(method: Method, state: dict[str, Tensor]) -> None:
    if state.keys() != inference_state(method).keys():
        raise RuntimeError("the weights' names are not those of the network")
    method.load_state_dict(state, strict=False)


def save_model(folder: Path, model: Model, training: Training, data: dict[str, Any]) -> None:
    """`data` says what the model was trained on, and under which licences."""
    networks, kind = model.networks, type(model.networks)
    description = {
        "format_version": FORMAT_VERSION,
        "network": training.recipe.backbone,
        "outputs": ["nucleus", "core"] if networks.learns_cores else ["nucleus"],
        "normalisation": {
            "mean": model.standardise.mean.flatten().tolist(),
            "deviation": model.standardise.deviation.flatten().tolist(),
        },
        "mpp": model.mpp,
        "method": training.method,
        "settings": training.settings,
        # Otherwise the model is the segmenter alone, and opens without the method's file.
        "method_predicts": kind.predict is not Method.predict or kind.refine is not Method.refine,
        "auxiliary_width": training.recipe.auxiliary_width,
        "steps": training.recipe.steps,
        "seed": training.seed,
        "data": data,
    }
    state = inference_state(networks)
    if not description["method_predicts"]:
        state = {name: value for name, value in state.items() if name.startswith("segmenter.")}
    write_tensors(folder / WEIGHTS_FILE, state)
    write_text(folder / DESCRIPTION_FILE, json.dumps(description, indent=2) + "\n")


def load_model(folder: Path | str, device: torch.device | str | None = None) -> Model:
    """Open a folder that training wrote, on a GPU if there is one. Needs no network."""
    file = Path(folder).expanduser() / DESCRIPTION_FILE
    if not file.is_file():
        raise NusegError(
            f"{folder} is not a model: it has no {DESCRIPTION_FILE}. "
            "Give the folder that `nuseg train --out` wrote."
        )
    content = file.read_bytes()
    try:
        description = json.loads(content)
        if description["format_version"] > FORMAT_VERSION:
            raise NusegError(f"{file} was written by a newer nuseg. Upgrade nuseg to open it.")
        networks, standardise = _blank_networks(description), Standardiser()
        for name, buffer in standardise.named_buffers():
            buffer.copy_(torch.tensor(description["normalisation"][name]).view(3, 1, 1))
        load_inference_state(networks, read_tensors(file.with_name(WEIGHTS_FILE)))
        method, mpp = description["method"], description["mpp"] and float(description["mpp"])
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise NusegError(
            f"{file} is damaged or does not describe {WEIGHTS_FILE} ({error!r}). "
            "Copy the whole model folder again."
        ) from error

    device = torch.device(device) if device else default_device()
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    identity = hashlib.sha256(content + file.with_name(WEIGHTS_FILE).read_bytes()).hexdigest()
    return Model(networks.eval(), standardise.to(device), method, mpp, identity)


def _blank_networks(description: dict[str, Any]) -> Method:
    segmenter = build_segmenter(description["network"], len(description["outputs"]), blank=True)
    if not description["method_predicts"]:
        return Method(segmenter, description["auxiliary_width"])
    kind = method_class(description["method"])
    return kind(segmenter, description["auxiliary_width"], **description["settings"])
