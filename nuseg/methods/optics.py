"""Changes of magnification and focus, as between scanners."""

import torch
from torch import Tensor

from nuseg.methods.colour import uniform

# The deviation of the blur, in pixels. The least is as sharp as linear interpolation.
LEAST_BLUR, MOST_BLUR = 0.35, 1.0


def rescan(rgb: Tensor, mask: Tensor, zoom: float) -> tuple[Tensor, Tensor]:
    """Magnify square crops (N, C, S, S) by up to exp(`zoom`) either way, and blur most a little.

    Both are one resampling of the rows and then of the columns, which is two matrix products.
    """
    last = rgb.shape[-1] - 1
    pixels = torch.arange(last + 1, device=rgb.device)
    positions = last / 2 + (pixels - last / 2) * (zoom * uniform(rgb, 1)).exp()
    mirrored = last - (last - positions.abs()).abs()
    blur = LEAST_BLUR + (MOST_BLUR - LEAST_BLUR) * uniform(rgb, 1, 1).square()
    # The floor keeps far weights from becoming denormal numbers, which a CPU multiplies slowly.
    weights = ((mirrored[:, :, None] - pixels) / blur).square().mul(-0.5).clamp_min(-30).softmax(2)
    both = weights[:, None] @ torch.cat([rgb, mask], dim=1) @ weights.mT[:, None]
    return both[:, :3], both[:, 3:].clamp_max(1)
