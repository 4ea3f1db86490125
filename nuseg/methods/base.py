"""What a method is: some facts, its settings, any extra networks, and one training step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from nuseg.heads.registry import find_head
from nuseg.networks.segmenter import Segmenter
from nuseg.networks.standardiser import Standardiser

# Loss terms by name, each already multiplied by its weight. A name that starts with "watch_" is
# recorded in the history but not minimised.
Terms = dict[str, Tensor]


@dataclass(frozen=True)
class Crops:
    """One step's crops of one domain, in float32 on the training device."""

    rgb: Tensor  # (N, 3, H, W), 0 to 1
    image: Tensor  # `rgb` standardised: what the segmenter takes
    mask: Tensor  # (N, 1, H, W), 1 in a nucleus and 0 elsewhere
    labelled: Tensor  # (N,), 1 where the image has a mask; elsewhere `mask` is all 0
    index: Tensor  # (N,) int64, which of the domain's training images each crop is from
    ids: Tensor  # (N, H, W) int16, the nuclei by number: 0 is background, -1 is not labelled
    # Gives `rgb` and `ids` cut anew from their images, with the axes changed by matrices (N, 2, 2).
    warped: Callable[[Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Batch:
    source_crops: Crops | None  # None only if the method sets `needs_source` to False
    target_crops: Crops | None  # from all target images, labelled or not
    labelled_target: Crops | None  # from the labelled ones alone, if there are any
    progress: Tensor  # scalar, the share of training done
    warming_up: bool  # for the first `warm_up` share of the steps, and `least_warm_up_steps`
    pseudo_labelled: Crops | None = None  # after the warm-up, if the method has `pseudo_label`

    @property
    def source(self) -> Crops:
        if self.source_crops is None:
            raise AttributeError("This method sets needs_source = False, and got no source.")
        return self.source_crops

    @property
    def target(self) -> Crops:
        if self.target_crops is None:
            raise AttributeError("This method sets uses_target = False, so it gets no target.")
        return self.target_crops


class Method(nn.Module):
    """Subclass this in one file. Annotated attributes are settings, which the config can change.

    All state belongs in modules and buffers, so that a run can resume. Random numbers come from
    torch, on the batch's device. A step that never reads a tensor's value back (`item`, `if`,
    boolean indexing) is replayed as a CUDA graph, which is several times faster.
    """

    label: ClassVar[str] = ""  # the row's name in tables
    citation: ClassVar[str] = ""  # its year orders the rows of a group
    group: ClassVar[str] = "modern"  # floor, baseline, paper, modern, ours or ceiling
    uses_target: ClassVar[bool] = True
    needs_source: ClassVar[bool] = True  # False if it can go on from a saved model without one
    # True if its losses leave out pixels whose id is -1. Otherwise it sees glass in their place.
    skips_unlabelled_pixels: ClassVar[bool] = False
    # True to be given labelled crops in proportion to the outlines in them, and not evenly.
    prefers_crowded_crops: ClassVar[bool] = False
    target_labels: ClassVar[str] = "never"  # never: Table 1; required: Table 2; optional: both
    trained_as: ClassVar[str] = ""  # a method to train on the labelled target in this one's place
    # Attributes besides the segmenter that `predict` or `refine` need: they join the saved model.
    inference_parts: ClassVar[tuple[str, ...]] = ()
    # Extra networks that learn at the segmenter's rate and not at `auxiliary_rate`.
    segmenter_parts: ClassVar[tuple[str, ...]] = ()
    # For `snakemake tune`: some settings, each with the values to try beside its default.
    values_to_try: ClassVar[dict[str, list[Any]]] = {}

    auxiliary_rate: float = 0.001
    warm_up: float = 0.0
    least_warm_up_steps: int = 0
    head_name: str = "binary"

    def __init__(self, segmenter: Segmenter, auxiliary_width: int, **settings: Any) -> None:
        super().__init__()
        self.segmenter = segmenter
        self.standardise_source = Standardiser()
        self.standardise_target = Standardiser()
        for name, value in settings.items():
            setattr(self, name, value)
        self.head = find_head(self.head_name)
        self.build(auxiliary_width)

    def build(self, width: int) -> None:
        """Create any extra networks. `width` is 64 for the paper's sizes, or less."""

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        """Study the training images, each (3, H, W) uint8, before the first step and on resuming.

        Both standardisers are set by then. `target` is empty unless the method uses it.
        """

    def step(self, batch: Batch) -> Iterator[Terms]:
        """Yield the terms of each update in turn. An update moves the weights that it reaches."""
        raise NotImplementedError

    def pseudo_label(self, images: list[Tensor], mpp: float) -> list[np.ndarray]:
        """Number the nuclei of some target images, each (3, H, W) uint8, when the warm-up ends."""
        raise NotImplementedError

    def calibrate(self, target: Iterator[Tensor]) -> None:
        """Adjust a copy of the method before it is saved, given standardised target crops."""

    def predict(self, rgb: Tensor, standardise: Standardiser) -> Tensor:
        """The head's outputs (N, C, H, W) for images of any size, (N, 3, H, W) from 0 to 1."""
        return self.segmenter(standardise(rgb)).logits

    def refine(self, rgb: Tensor, standardise: Standardiser) -> Tensor:
        """`predict` with the method's costly test-time step, which selection does without."""
        return self.predict(rgb, standardise)

    def illustrate(self, image: Tensor) -> dict[str, Tensor]:
        """Pictures (N, 3, H, W) from 0 to 1, by kind, of a standardised source image."""
        return {}

    @torch.no_grad()
    def after_step(self, batch: Batch) -> None:
        """Anything that follows the updates, such as moving a teacher."""
