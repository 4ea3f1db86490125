"""The shift and scale between colours and a network's input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# Keeps a set of blank images from dividing by zero.
MIN_DEVIATION = 1e-3


class Standardiser(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(3, 1, 1))
        self.register_buffer("deviation", torch.ones(3, 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        return (rgb - self.mean) / self.deviation

    def undo(self, image: Tensor) -> Tensor:
        return image * self.deviation + self.mean

    def fit(self, images: Sequence[Tensor], per_channel: bool = True) -> None:
        """Take the statistics of all pixels of `images`, each (3, H, W) uint8."""
        counts = torch.zeros(3, 256, dtype=torch.float64)
        for image in images:
            for channel, values in zip(counts, image, strict=True):
                channel += torch.bincount(values.flatten(), minlength=256).cpu()
        if not per_channel:
            counts = counts.sum(0).expand(3, -1)
        shares = counts / counts.sum(1, keepdim=True)
        levels = torch.arange(256, dtype=torch.float64) / 255
        mean = shares @ levels
        deviation = (shares * (levels - mean[:, None]) ** 2).sum(1).sqrt()
        self.mean.copy_(mean.view(3, 1, 1))
        self.deviation.copy_(deviation.clamp_min(MIN_DEVIATION).view(3, 1, 1))
