"""What a head is. It has no weights: a backbone's last layer has one channel for each output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

# Outputs travel from the network to `decode` as bytes, so that tiles are cheap to keep and every
# later step is exact. This is a logit of 1 in those bytes.
LOGIT_STEPS = 16
# The maps of a place that the network was not shown, such as glass.
BACKGROUND = -128

_PROBABILITY = 1 / (1 + np.exp(-(np.arange(256, dtype=np.uint8).view(np.int8) - 0.5) / LOGIT_STEPS))


@dataclass(frozen=True)
class Head(ABC):
    """Turns numbered nuclei into a loss on a network's outputs, and outputs into numbered nuclei.

    In `ids` (N, H, W), 0 is background and a negative number a pixel that nobody labelled.
    """

    name: ClassVar[str]
    outputs: ClassVar[tuple[str, ...]]  # the first is always the logit of "nucleus"
    logits: ClassVar[int]  # how many of the outputs, from the first, are logits

    @abstractmethod
    def targets(self, ids: Tensor) -> Tensor:
        """What a perfect network would give, (N, C, H, W), with 0 or 1 in place of a logit."""

    @abstractmethod
    def loss(self, outputs: Tensor, ids: Tensor, miss_weight: float = 1.0) -> Tensor:
        """The supervised loss of `outputs` (N, C, H, W), over the labelled pixels alone.

        `miss_weight` scales any extra cost of a missed nucleus, which makes a network bolder.
        """

    @abstractmethod
    def decode(self, maps: np.ndarray, mpp: float) -> np.ndarray:
        """From one image's `maps` (C, H, W) to int32 nuclei (H, W), each 4-connected, from 1.

        Only a bounded neighbourhood may decide a nucleus, so that tiles agree with one pass.
        """

    def maps(self, outputs: Tensor) -> np.ndarray:
        """`outputs` (N, C, H, W) as int8. Logits are rounded up, which keeps their sign."""
        return (outputs * LOGIT_STEPS).ceil_().clamp_(-128, 127).to(torch.int8).cpu().numpy()

    def rescaled(self, outputs: Tensor, factor: float) -> Tensor:
        """The values that `outputs` take when their image is enlarged by `factor`."""
        return outputs

    def confidence(self, maps: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each label, from 0: the mean over its pixels of the probability of "nucleus"."""
        inside = np.flatnonzero(labels > 0)
        return mean_probability(maps[0].take(inside), labels.take(inside))


def probability(logits: np.ndarray) -> np.ndarray:
    """What int8 logits stand for."""
    return _PROBABILITY.take(logits.view(np.uint8))


def mean_probability(logits: np.ndarray, label: np.ndarray) -> np.ndarray:
    """For each label, from 0, given the int8 logit and the label of each of some pixels."""
    sums = np.bincount(label, probability(logits), minlength=1)
    return sums / np.maximum(np.bincount(label, minlength=1), 1)
