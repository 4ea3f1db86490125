"""Changes of magnification, angle and focus, as between scanners."""

import math

import torch
from torch import Tensor

from nuseg.methods.colour import uniform

# Less blur than this, as a deviation in pixels, changes nothing.
LEAST_BLUR = 0.2
# Of the zoom, the part by which the two axes may differ.
STRETCH_SHARE = 0.4
MOST_ENLARGED = 3


def random_warps(like: Tensor, zoom: float, enlarged_share: float = 0.0) -> Tensor:
    """For `Crops.warped`, (N, 2, 2): any turn, and a scale of up to exp(`zoom`) either way.

    A share of the crops is enlarged much further, since few data sets have very large nuclei.
    """
    angle = math.pi * uniform(like)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
    scale, stretch = zoom * uniform(like), STRETCH_SHARE / 2 * zoom * uniform(like)
    enlarged = uniform(like).abs() < enlarged_share
    scale = scale - enlarged * math.log(MOST_ENLARGED) * uniform(like).abs()
    return torch.stack([scale + stretch, scale - stretch], dim=1).exp()[:, :, None] * turn


def defocus(rgb: Tensor, most: float) -> Tensor:
    """Blur square crops (N, C, S, S) by a deviation of up to `most` pixels, most of them little."""
    pixels = torch.arange(rgb.shape[-1], device=rgb.device)
    blur = LEAST_BLUR + (most - LEAST_BLUR) * uniform(rgb, 1, 1).square()
    # The floor keeps far weights from becoming denormal numbers, which a CPU multiplies slowly.
    weights = ((pixels[:, None] - pixels) / blur).square().mul(-0.5).clamp_min(-30).softmax(2)
    return weights[:, None] @ rgb @ weights.mT[:, None]
