"""Changes of stain, made in optical density, where stains add. Images are (N, 3, H, W), 0 to 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nuseg.data.histology import GLASS_DENSITY, STAINS

DARKEST = 1 / 255
# Added to a domain's deviation of density, so that flat images do not have their noise blown up.
NOISE = 0.01


def optical_density(rgb: Tensor) -> Tensor:
    return -rgb.clamp_min(DARKEST).log()


def map_density(rgb: Tensor, matrix: Tensor, shift: Tensor) -> Tensor:
    """Apply each image's `matrix` (N, 3, 3) and `shift` (N, 3, 1) to its optical density."""
    density = torch.baddbmm(shift, matrix, optical_density(rgb).flatten(2))
    return density.clamp_min(0).neg().exp().view(rgb.shape)


def uniform(like: Tensor, *shape: int) -> Tensor:
    """(N, *shape) from -1 to 1, for a batch like `like`."""
    return torch.rand(len(like), *shape, device=like.device) * 2 - 1


def relight(rgb: Tensor, strength: float) -> Tensor:
    """Change each crop's exposure and contrast, by up to exp(`strength`).

    A camera's dim images and a scanner's bright ones then meet: the first lose a part of the haze
    that lies over all their pixels, and some of the second gain one.
    """
    density = optical_density(rgb)
    mean, haze = density.mean((2, 3), keepdim=True), density.amin((2, 3), keepdim=True)
    contrast = (strength * uniform(rgb, 1, 1, 1)).exp()
    change = uniform(rgb, 1, 1, 1)
    exposure = torch.where(change > 0.5, (2 * change - 1) * strength, 0)
    cleared = (-2 * change).clamp(0, 1) * min(1.0, 2.5 * strength) * haze
    return (mean + exposure - cleared + contrast * (density - mean)).clamp_min(0).neg().exp()


def turn_grey(rgb: Tensor, share: float) -> Tensor:
    """A share of the crops as a monochrome camera would take them."""
    return torch.where(uniform(rgb, 1, 1, 1).abs() < share, rgb.mean(1, keepdim=True), rgb)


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


class Palette(nn.Module):
    """The mean and deviation of each channel's optical density, over all images of a domain.

    One image's own would also hold how crowded it is, and mistake that for a stain.
    """

    mean: Tensor  # (3, 1, 1)
    deviation: Tensor

    def fit(self, images: Sequence[Tensor]) -> None:
        """`images` are (3, H, W) uint8. Glass counts only where there is little else."""
        pixels = torch.cat([image[:, ::8, ::8].flatten(1) for image in images], dim=1)
        density = optical_density(pixels / 255)
        tissue = density[:, density.mean(0) > GLASS_DENSITY]
        deviation, mean = torch.std_mean(tissue if tissue.shape[1] > 100 else density, dim=1)
        self.register_buffer("mean", mean.view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", deviation.view(3, 1, 1) + NOISE, persistent=False)

    def recolour(self, rgb: Tensor, other: Palette) -> Tensor:
        """Images of this domain with the other's statistics."""
        density = (optical_density(rgb) - self.mean) / self.deviation
        return (density * other.deviation + other.mean).clamp_min(0).neg().exp()
