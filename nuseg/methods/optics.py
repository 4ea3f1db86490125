"""Changes of focus and magnification, as between scanners. Images are (N, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.colour import uniform


def refocus(rgb: Tensor, strength: float = 1.0) -> Tensor:
    """Move each image towards a blurred copy of itself or, half as far, away from it."""
    blurred = F.pad(rgb, (2, 2, 2, 2), mode="replicate")
    for _ in range(4):  # a 5x5 binomial kernel, whose deviation is one pixel
        blurred = blurred[..., 1:] + blurred[..., :-1]
        blurred = blurred[..., 1:, :] + blurred[..., :-1, :]
    amount = strength * (0.25 + 0.75 * uniform(rgb, 1, 1, 1))
    return torch.lerp(rgb, blurred / 256, amount).clamp(0, 1)


def zoom(rgb: Tensor, mask: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """Magnify each image and its mask by up to exp(`strength`) either way, mirroring at the edges."""
    scale = (strength * uniform(rgb, 1, 1)).exp()
    matrix = scale * torch.eye(2, 3, device=rgb.device)
    both = torch.cat([rgb, mask], dim=1)
    grid = F.affine_grid(matrix, list(both.shape), align_corners=False)
    both = F.grid_sample(both, grid, padding_mode="reflection", align_corners=False)
    return both[:, :3], both[:, 3:]
