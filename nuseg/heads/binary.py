"""The paper's output: one logit of "nucleus", whose clumps a watershed splits."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.heads.head import Head
from nuseg.heads.watershed import split_nuclei

# A nucleus's core is what lies further than this from its outline, in pixels.
CORE_MARGIN = 3


class Binary(Head):
    name = "binary"
    outputs: ClassVar[tuple[str, ...]] = ("nucleus",)
    logits = 1

    def targets(self, ids: Tensor) -> Tensor:
        return (ids > 0).float()[:, None]

    def loss(self, outputs: Tensor, ids: Tensor, miss_weight: float = 1.0) -> Tensor:
        return mask_loss(outputs, self.targets(ids), (ids >= 0).float()[:, None])

    def decode(self, maps: np.ndarray, mpp: float) -> np.ndarray:
        return split_nuclei(maps[0] > 0, mpp=mpp)


class Cores(Binary):
    """A second logit, of each nucleus's core, guides the watershed."""

    name = "cores"
    outputs = ("nucleus", "core")
    logits = 2

    def targets(self, ids: Tensor) -> Tensor:
        values, window = ids[:, None].float(), (2 * CORE_MARGIN + 1, 1, CORE_MARGIN)
        inside = F.max_pool2d(values, *window) == -F.max_pool2d(-values, *window)
        return torch.cat([values > 0, (values > 0) & inside], dim=1).float()

    def decode(self, maps: np.ndarray, mpp: float) -> np.ndarray:
        return split_nuclei(maps[0] > 0, maps[1] > 0, mpp)


def mask_loss(logits: Tensor, masks: Tensor, labelled: Tensor) -> Tensor:
    """Cross-entropy, plus the first channel's Dice loss, where `labelled` (N, 1, H, W) is 1."""
    pixels = labelled.sum().clamp_min(1) * masks.shape[1]
    errors = F.binary_cross_entropy_with_logits(logits, masks, labelled, reduction="sum")
    found, wanted = logits[:, :1].sigmoid() * labelled, masks[:, :1]
    return errors / pixels + 1 - (2 * (found * wanted).sum() + 1) / ((found + wanted).sum() + 1)
