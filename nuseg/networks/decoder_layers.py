"""Layers that FCN-8s, UNet++ and TransUNet share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.errors import unknown_name

NORMS = ("batch", "layer", "none")


class PositionNorm(nn.LayerNorm):
    """Each position is normalised by itself, so neither the batch nor the tile matters."""

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.movedim(1, -1)).movedim(-1, 1)


def activated(inputs: int, outputs: int, norm: str, size: int = 3) -> list[nn.Module]:
    """A convolution with its ReLU and normalisation."""
    if norm not in NORMS:
        raise unknown_name("norm", norm, NORMS)
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2)
    if norm == "none":
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        return [convolution, nn.ReLU(inplace=True)]
    if norm == "batch":
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    # Normalised last: from features of one sign, a head soon raises every logit at once.
    return [convolution, nn.ReLU(inplace=True), PositionNorm(outputs)]


def node(inputs: int, outputs: int, norm: str, convolutions: int = 2) -> nn.Sequential:
    widths = [inputs] + [outputs] * (convolutions - 1)
    return nn.Sequential(*(layer for width in widths for layer in activated(width, outputs, norm)))


def enlarged_beside(maps: Tensor, *skips: Tensor) -> Tensor:
    """`skips`, then `maps` at twice its size, as the channels of one map."""
    return torch.cat([*skips, F.interpolate(maps, scale_factor=2, mode="bilinear")], dim=1)


def logit_head(channels: int, outputs: int, size: int, stride: int, zero: bool) -> nn.Module:
    """From a map at `stride` to logits at stride 1 or 2: a position predicts its own block.

    A head that starts at `zero` sends no random gradient into a pretrained encoder.
    """
    block = max(1, stride // 2)
    convolution = nn.Conv2d(channels, outputs * block**2, size, padding=size // 2)
    if zero:
        nn.init.zeros_(convolution.weight)
    return nn.Sequential(convolution, nn.PixelShuffle(block))
