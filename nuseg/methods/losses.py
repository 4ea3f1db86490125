"""Losses that several methods use. Equation numbers are those of Haq, Ma and Huang (2023).

Where a loss takes `include`, (N,) of 0 or 1, it is that of the included images alone, and 0 if
there are none. Masking, unlike indexing, keeps shapes fixed and needs no word from the GPU.
"""

import torch.nn.functional as F
from torch import Tensor

from nuseg.networks.segmenter import Prediction


def batch_mean(values: Tensor, include: Tensor | None = None) -> Tensor:
    """The mean of all elements of `values`, (N, ...)."""
    if include is None:
        return values.mean()
    return (values.reshape(len(values), -1).mean(1) * include).sum() / include.sum().clamp_min(1)


def positions(maps: Tensor) -> Tensor:
    """(N, C, H, W) to (N H W, C)."""
    return maps.movedim(1, -1).flatten(0, 2)


def dice_loss(probability: Tensor, mask: Tensor, include: Tensor | None = None) -> Tensor:
    """Equation 1 over the whole batch, with the +1 of the authors' code."""
    overlap = (probability * mask).sum((1, 2, 3))
    size = (probability + mask).sum((1, 2, 3))
    if include is not None:
        overlap, size = overlap * include, size * include
    return 1 - (2 * overlap.sum() + 1) / (size.sum() + 1)


def entropy_loss(prediction: Prediction, include: Tensor | None = None) -> Tensor:
    """Equation 2: -mean(p log p), one-sided as printed."""
    return -batch_mean(prediction.probability * F.logsigmoid(prediction.logits), include)


def cross_entropy(logits: Tensor, mask: Tensor, include: Tensor | None = None) -> Tensor:
    return batch_mean(F.binary_cross_entropy_with_logits(logits, mask, reduction="none"), include)


def dice_and_cross_entropy(
    prediction: Prediction, mask: Tensor, include: Tensor | None = None
) -> Tensor:
    """The usual supervised loss of more recent work."""
    dice = dice_loss(prediction.probability, mask, include)
    return dice + cross_entropy(prediction.logits, mask, include)
