"""Changes of stain, made in optical density, where stains add. Images are (N, 3, H, W), 0 to 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nuseg.data.histology import STAINS

DARKEST = 1 / 255
# Below this mean density a pixel is glass, which says nothing of the stain.
GLASS_DENSITY = 0.08
FEWEST_TISSUE_PIXELS = 100
# Added to each variance, so that a flat image does not have its noise blown up.
NOISE_VARIANCE = 1e-4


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


class Palette(nn.Module):
    """The mean and covariance of optical density in the tissue of each image of a domain."""

    mean: Tensor  # (images, 3, 1)
    root: Tensor  # (images, 3, 3), the covariance's square root
    inverse_root: Tensor

    def fit(self, images: Sequence[Tensor]) -> None:
        """`images` are (3, H, W) uint8."""
        densities = [_tissue_density(image) for image in images]
        noise = NOISE_VARIANCE * torch.eye(3)
        variances, axes = torch.linalg.eigh(torch.stack([d.cov() + noise for d in densities]))
        tables = {
            "mean": torch.stack([density.mean(1, keepdim=True) for density in densities]),
            "root": axes * variances.sqrt()[:, None] @ axes.mT,
            "inverse_root": axes * variances.rsqrt()[:, None] @ axes.mT,
        }
        for name, table in tables.items():
            self.register_buffer(name, table.float().to(images[0].device), persistent=False)

    def recolour(self, rgb: Tensor, index: Tensor, other: "Palette", other_index: Tensor) -> Tensor:
        """Give crops of images `index` the statistics of the other's images `other_index`."""
        matrix = other.root[other_index] @ self.inverse_root[index]
        return map_density(rgb, matrix, other.mean[other_index] - matrix @ self.mean[index])


def _tissue_density(image: Tensor) -> Tensor:
    """(3, pixels) float64, from every fourth row and column."""
    density = optical_density(image[:, ::4, ::4].cpu().double() / 255).flatten(1)
    tissue = density[:, density.mean(0) > GLASS_DENSITY]
    return tissue if tissue.shape[1] >= FEWEST_TISSUE_PIXELS else density
