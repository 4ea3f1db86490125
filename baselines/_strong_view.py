"""UniMatch's strong view of images (N, 3, H, W) from 0 to 1. Each image has its own draws."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

BLUR_RADIUS = 5


def distort(rgb: Tensor, jitter: float) -> Tensor:
    """Colour jitter 80% of the time, greyscale 20% and blur 50%."""
    jittered = _chance(rgb, 0.8)
    brightness, contrast, saturation = (
        1 + jittered * _uniform(rgb, -jitter, jitter) for _ in range(3)
    )
    rgb = (rgb * brightness).clamp(0, 1)
    rgb = torch.lerp(_grey(rgb).mean((2, 3), keepdim=True), rgb, contrast).clamp(0, 1)
    rgb = torch.lerp(_grey(rgb), rgb, saturation).clamp(0, 1)
    rgb = turn_hue(rgb, jittered * _uniform(rgb, -jitter / 2, jitter / 2)).clamp(0, 1)
    rgb = torch.where(_chance(rgb, 0.2), _grey(rgb), rgb)
    return torch.where(_chance(rgb, 0.5), _blur(rgb, _uniform(rgb, 0.1, 2.0)), rgb)


def cut_mix(rgb: Tensor, guess: Tensor) -> tuple[Tensor, Tensor]:
    """Half of the images, and their guessed masks, take a box of 2-40% from another crop."""
    area, aspect = _uniform(rgb, 0.02, 0.4), _uniform(rgb, 0.3, 1 / 0.3)
    box = _chance(rgb, 0.5)
    for axis, extent in ((2, (area * aspect).sqrt()), (3, (area / aspect).sqrt())):
        start = _uniform(rgb, 0, 1) * (1 - extent).clamp_min(0)
        place = (torch.arange(rgb.shape[axis], device=rgb.device) + 0.5) / rgb.shape[axis]
        place = place[:, None] if axis == 2 else place
        box = box & (place >= start) & (place < start + extent)
    # The donor is mirrored, so that a batch of one has something else to take.
    mixed, mixed_guess = (torch.where(box, x.roll(1, 0).flip(3), x) for x in (rgb, guess))
    return mixed, mixed_guess


def turn_hue(rgb: Tensor, turns: Tensor) -> Tensor:
    """Rotate colours about the grey axis: a third of a turn takes red to green."""
    angle, grey = math.tau * turns, rgb.mean(1, keepdim=True)
    sideways = (rgb.roll(1, 1) - rgb.roll(-1, 1)) / math.sqrt(3)
    return grey + (rgb - grey) * angle.cos() + sideways * angle.sin()


def _blur(rgb: Tensor, sigma: Tensor) -> Tensor:
    offsets = torch.arange(-BLUR_RADIUS, BLUR_RADIUS + 1, device=rgb.device)
    kernels = (-0.5 * (offsets / sigma).square()).softmax(3).repeat_interleave(3, dim=0)
    planes = F.pad(rgb, (BLUR_RADIUS,) * 4, mode="replicate").flatten(0, 1)
    for kernel in (kernels, kernels.mT):
        planes = F.conv2d(planes, kernel, groups=len(planes))
    return planes.view(rgb.shape)


def _grey(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _uniform(rgb: Tensor, low: float, high: float) -> Tensor:
    return rgb.new_empty(len(rgb), 1, 1, 1).uniform_(low, high)


def _chance(rgb: Tensor, probability: float) -> Tensor:
    return _uniform(rgb, 0, 1) < probability
