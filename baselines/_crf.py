"""A dense conditional random field (Krähenbühl and Koltun, 2011) within a window."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Link:
    """All pairs of pixels at one offset from each other, and how alike each pair is."""

    first: tuple
    second: tuple
    strength: Tensor


def mean_field(
    logits: Tensor,
    rgb: Tensor,
    appearance_weight: float,
    smoothness_weight: float,
    colour_sigma: float,
    radius: int,
    iterations: int,
) -> Tensor:
    """Logits (N, C, H, W) after each pixel has heard from those within `radius`.

    Both kernels are Gaussian in distance, with deviations `radius` (appearance) and half of it
    (smoothness). Each is normalised by its sum at the pixel, the pixel's own 1 included.
    """
    appearance, smoothness = [], []
    rgb = rgb.contiguous() / (math.sqrt(2) * colour_sigma)
    for dy, dx in _offsets(radius, *rgb.shape[2:]):
        first = (..., _overlap(dy), _overlap(dx))
        second = (..., _overlap(-dy), _overlap(-dx))
        distance = (dy**2 + dx**2) / (2 * radius**2)
        unlike = (rgb[first] - rgb[second]).square_().sum(1, keepdim=True)
        # Left alone, the smallest strengths would be denormal numbers, which are very slow.
        appearance.append(Link(first, second, unlike.add_(distance).clamp_max_(30).neg_().exp_()))
        smoothness.append(Link(first, second, rgb.new_tensor(math.exp(-4 * distance))))

    ones = torch.ones_like(logits)
    kernels = [
        (links, weight / (1 + _gather(ones, links)))
        for links, weight in ((appearance, appearance_weight), (smoothness, smoothness_weight))
    ]
    refined = logits
    for _ in range(iterations):
        # With two labels and a Potts penalty, a neighbour's whole message is q - (1 - q).
        votes = 2 * refined.sigmoid() - 1
        refined = logits
        for links, scale in kernels:
            refined = refined + scale * _gather(votes, links)
    return refined


def _offsets(radius: int, height: int, width: int) -> list[tuple[int, int]]:
    """Half of the disc: the other half holds the same pairs in the other order."""
    return [
        (dy, dx)
        for dy in range(radius + 1)
        for dx in range(-radius, radius + 1)
        if (dy, dx) > (0, 0) and math.hypot(dy, dx) <= radius and dy < height and abs(dx) < width
    ]


def _overlap(shift: int) -> slice:
    return slice(shift, None) if shift >= 0 else slice(None, shift)


def _gather(values: Tensor, links: list[Link]) -> Tensor:
    total = torch.zeros_like(values)
    for link in links:
        total[link.first].addcmul_(values[link.second], link.strength)
        total[link.second].addcmul_(values[link.first], link.strength)
    return total
