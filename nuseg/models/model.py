"""A trained model: from RGB images to the maps that its head decodes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nuseg.data.pixels.appearance import Appearance
from nuseg.heads.head import Head
from nuseg.methods.base import Method
from nuseg.models.staining import StainRange
from nuseg.networks.standardiser import Standardiser


@dataclass(frozen=True)
class Model:
    """A method's trained networks with the input scaling of the domain that they are used on."""

    networks: Method
    standardise: Standardiser
    method: str
    mpp: float | None = None  # the pixel size that it was trained at
    identity: str = ""  # differs between saved models that may give different answers
    refine: bool = True
    appearances: tuple[Appearance, ...] = (Appearance.H_AND_E,)  # what it was trained on
    stains: StainRange | None = None

    @property
    def head(self) -> Head:
        return self.networks.head

    @property
    def stride(self) -> int:
        """Tiles that start on multiples of this give the same answers."""
        return self.networks.segmenter.stride

    @property
    def context(self) -> int:
        """The pixels of margin that a tile needs."""
        return self.networks.segmenter.context

    def logits(self, images: NDArray[np.uint8]) -> Tensor:
        """The head's outputs (N, C, H, W) for RGB images (N, H, W, 3)."""
        pixels = torch.tensor(np.ascontiguousarray(images), device=self.standardise.mean.device)
        predict = self.networks.refine if self.refine else self.networks.predict
        with torch.no_grad():
            return predict(pixels.permute(0, 3, 1, 2) / 255, self.standardise)

    def maps(self, images: NDArray[np.uint8]) -> NDArray[np.int8]:
        """`logits` as the head decodes them. The foreground is where the first is above 0."""
        return self.head.maps(self.logits(images))

    def is_unlike_training(self, pixels: NDArray[np.uint8]) -> bool:
        """Whether tissue (H, W, 3) at full resolution is stained unlike any that it learned."""
        return self.stains is not None and self.stains.excludes(pixels)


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
    missing, unexpected = method.load_state_dict(state, strict=False)
    if unexpected or inference_state(method).keys() & set(missing):
        raise RuntimeError("the weights' names are not those of the network")
