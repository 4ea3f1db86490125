"""Changes of stain, made in optical density, where stains add. Images are (N, 3, H, W), 0 to 1."""

import torch
from torch import Tensor, nn

from nuseg.data.histology import STAINS

DARKEST = 1 / 255


def optical_density(rgb: Tensor) -> Tensor:
    return -rgb.clamp_min(DARKEST).log()


def map_density(rgb: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
    """Apply each image's `matrix` (N, 3, 3) and `shift` (N, 3, 1) to its optical density."""
    density = torch.baddbmm(shift, matrix, optical_density(rgb).flatten(2))
    return density.clamp_min(0).neg().exp().view(rgb.shape)


def uniform(like: Tensor, *shape: int) -> Tensor:
    """(N, *shape) from -1 to 1, for a batch like `like`."""
    return torch.rand(len(like), *shape, device=like.device) * 2 - 1


class StainJitter(nn.Module):
    """Scales and shifts each stain at random, and turns its hue a little."""

    stains: Tensor
    unmix: Tensor

    def __init__(self) -> None:
        super().__init__()
        stains = torch.tensor(STAINS).T
        self.register_buffer("stains", stains, persistent=False)
        self.register_buffer("unmix", stains.inverse(), persistent=False)

    def forward(self, rgb: Tensor, strength: float) -> Tensor:
        gains = (strength * (uniform(rgb, 1, 3) + uniform(rgb, 1, 1))).exp()
        stains = self.stains * (1 + strength / 2 * uniform(rgb, 3, 3))
        shift = self.stains @ (strength / 4 * uniform(rgb, 3, 1))
        return map_density(rgb, (stains * gains) @ self.unmix, shift)
