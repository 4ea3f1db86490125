"""How alike two images (N, C, H, W) from -1 to 1 are, block by block."""

import torch
import torch.nn.functional as F
from torch import Tensor

WINDOW = 8
# SSIM's constants for a range of 2.
C1, C2 = (0.01 * 2) ** 2, (0.03 * 2) ** 2


def correlation(first: Tensor, second: Tensor, tile: int) -> Tensor:
    """Normalised cross-correlation in each tile and channel, (N, C, rows, columns)."""
    _, _, variance_1, variance_2, covariance = _moments(first, second, tile)
    return covariance * torch.rsqrt(variance_1.clamp_min(0) * variance_2.clamp_min(0) + 1e-10)


def structural_similarity(first: Tensor, second: Tensor) -> Tensor:
    """SSIM in each block of WINDOW pixels: the blocks do not slide, which is far cheaper."""
    mean_1, mean_2, variance_1, variance_2, covariance = _moments(first, second, WINDOW)
    luminance = (2 * mean_1 * mean_2 + C1) / (mean_1.square() + mean_2.square() + C1)
    return luminance * (2 * covariance + C2) / (variance_1 + variance_2 + C2)


def _moments(first: Tensor, second: Tensor, side: int) -> tuple[Tensor, ...]:
    mean_1, mean_2, square_1, square_2, product = (
        F.avg_pool2d(values, side, ceil_mode=True)
        for values in (first, second, first * first, second * second, first * second)
    )
    return mean_1, mean_2, square_1 - mean_1**2, square_2 - mean_2**2, product - mean_1 * mean_2
