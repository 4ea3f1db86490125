"""One logit as the two classes that multi-class methods expect: background, then nucleus."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def self_information(logits: Tensor) -> Tensor:
    """-p log2 p of each class, (N, 2, H, W). Their sum is the entropy in bits."""
    log_probability = F.logsigmoid(torch.cat([-logits, logits], dim=1))
    return -log_probability.exp() * log_probability / math.log(2)


def predicted_classes(probability: Tensor) -> Tensor:
    """One-hot, (N, 2, H, W), without gradient."""
    is_nucleus = probability > 0.5
    return torch.cat([~is_nucleus, is_nucleus], dim=1).float()
