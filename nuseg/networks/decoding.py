"""Steps that the decoders of UNet++ and TransUNet share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def enlarged_beside(maps: Tensor, *skips: Tensor) -> Tensor:
    """`skips`, then `maps` at twice its size, as the channels of one map."""
    return torch.cat([*skips, F.interpolate(maps, scale_factor=2, mode="bilinear")], dim=1)


def logit_head(channels: int, outputs: int, size: int, stride: int) -> nn.Module:
    """From a map at `stride` to logits at stride 1 or 2: a position predicts its own block."""
    block = max(1, stride // 2)
    convolution = nn.Conv2d(channels, outputs * block**2, size, padding=size // 2)
    return nn.Sequential(convolution, nn.PixelShuffle(block))
