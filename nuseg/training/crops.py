"""The crops that each step draws from a domain."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nuseg.data.histology import UNLABELLED
from nuseg.methods.base import Crops
from nuseg.networks.standardiser import Standardiser
from nuseg.specs.runs import Recipe
from nuseg.training.domain import Domain

# Crowded crops are chosen among this many times as many, on a grid of this many points a side.
CANDIDATES, GRID = 4, 16
# The weight of a crop without nuclei, where one with an outline between all points has 1.
EMPTY_WEIGHT = 0.03


class CropStream:
    """The crops of every step, planned at the start: a step's batch depends only on its number.

    If `crowded`, a crop is drawn the more often the more outlines of nuclei it holds. Each crop
    is brightened or dimmed by a factor of up to `exposure`.
    """

    def __init__(
        self,
        domain: Domain,
        standardise: Standardiser,
        recipe: Recipe,
        seed: Sequence[int],
        labelled_only: bool = False,
        crowded: bool = False,
        exposure: float = 1.0,
    ) -> None:
        self.domain = domain
        self.standardise = standardise
        pool = np.flatnonzero(domain.labelled) if labelled_only else np.arange(len(domain.shapes))
        count, random = recipe.steps * recipe.batch, np.random.default_rng(seed)
        if crowded:
            candidates = _plan_crops(domain, pool, CANDIDATES * count, recipe.augment, random)
            plan = _prefer_crowded(domain, candidates, count, random)
        else:
            plan = _plan_crops(domain, pool, count, recipe.augment, random)
        device = domain.pixels.device
        self.plan = torch.from_numpy(plan).view(recipe.steps, recipe.batch, -1).to(device)
        gains = exposure ** random.uniform(-1, 1, (recipe.steps, recipe.batch, 1, 1, 1))
        self.gains = torch.from_numpy(gains).float().to(device)
        self.steps_along = torch.arange(domain.side, device=device)

    def crops(self, step: Tensor) -> Crops:
        """`step` is a one-element tensor, so that a replayed CUDA graph sees it change."""
        plan, gains = (planned.index_select(0, step)[0] for planned in (self.plan, self.gains))
        index, labelled, start, _, width, top, left = plan[:, :7].unbind(1)
        turn = plan[:, 7:].view(-1, 2, 2)
        # A flipped axis starts at the crop's far edge.
        far = (turn.sum(2) < 0) * (self.domain.side - 1)
        corner = start + (top + far[:, 0]) * width + left + far[:, 1]
        down, across = (turn[:, 0] * width[:, None] + turn[:, 1]).unbind(1)
        rows = corner[:, None] + down[:, None] * self.steps_along
        positions = rows[:, :, None] + (across[:, None] * self.steps_along)[:, None, :]
        rgb, ids = _exposed(self._colours(positions), gains), self.domain.ids.take(positions)
        return Crops(
            rgb=rgb,
            image=self.standardise(rgb),
            mask=(ids > 0).float()[:, None],
            labelled=labelled.float(),
            index=index,
            ids=ids,
            warped=partial(self._warped, plan, gains),
        )

    def _warped(self, plan: Tensor, gains: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
        """See `Crops.warped`. The crop moves inwards if it would reach over its image's edge."""
        start, width = plan[:, 2, None, None], plan[:, 4, None, None]
        last, half = (plan[:, 3:5] - 1).float(), (self.domain.side - 1) / 2
        matrices = plan[:, 7:].view(-1, 2, 2).float() @ warps
        reach = torch.minimum(matrices.abs().sum(2) * half, last / 2)
        centre = (plan[:, 5:7] + half).clamp(reach, last - reach)
        along = matrices[..., None] * (self.steps_along - half)
        places = (centre[..., None] + along[:, :, 0])[..., None] + along[:, :, 1, None, :]

        last = last[..., None, None]
        mirrored = (last - (last - places.abs()).abs()).clamp_min(0)
        nearest = mirrored.round().long()
        ids = self.domain.ids.take(start + nearest[:, 0] * width + nearest[:, 1])
        ids = ids.masked_fill((mirrored - places).abs().amax(1) > 1, UNLABELLED)

        first = torch.minimum(mirrored.floor(), last - 1)
        down, across = (mirrored - first).split(1, dim=1)
        corner = start + first[:, 0].long() * width + first[:, 1].long()
        upper, lower = (
            torch.lerp(self._colours(row), self._colours(row + 1), across)
            for row in (corner, corner + width)
        )
        return _exposed(torch.lerp(upper, lower, down), gains), ids

    def _colours(self, positions: Tensor) -> Tensor:
        """(N, 3, H, W), from 0 to 255, of the pixels at `positions` (N, H, W) in the table."""
        packed = self.domain.pixels.view(torch.int32).take(positions)
        return torch.stack([packed & 255, packed >> 8 & 255, packed >> 16], dim=1).float()


def _exposed(colours: Tensor, gains: Tensor) -> Tensor:
    """From 0 to 1. As in a camera, what is too bright becomes white."""
    return (colours * gains).clamp_max(255) / 255


def _plan_crops(
    domain: Domain, pool: NDArray[np.intp], count: int, augment: bool, random: np.random.Generator
) -> NDArray[np.int64]:
    """A row per crop.

    It holds the crop's image, whether that is labelled, its start in the table, its height and
    width, the crop's top and left, and the 2 x 2 matrix from the crop's axes to the image's.
    """
    weights = domain.weights[pool]
    if np.ptp(weights):
        index = random.choice(pool, count, p=weights / weights.sum())
    else:
        epochs = np.tile(pool, (-(-count // len(pool)), 1))
        index = random.permuted(epochs, axis=1).ravel()[:count]
    height, width = domain.shapes[index].T
    top = random.integers(height - domain.side + 1)
    left = random.integers(width - domain.side + 1)
    # Two flips and a transposition give all eight flips and quarter turns.
    upward, backward, transposed = random.integers(2, size=(3, count)) * augment
    flips = np.eye(2, dtype=int) * np.stack([1 - 2 * upward, 1 - 2 * backward], axis=1)[:, :, None]
    turns = np.where(transposed[:, None, None], flips[:, :, ::-1], flips).reshape(count, 4)
    facts = [index, domain.labelled[index], domain.starts[index], height, width, top, left]
    return np.column_stack([*facts, turns])


def _prefer_crowded(
    domain: Domain, candidates: NDArray[np.int64], count: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """`count` rows of a plan. A crop that is mostly unlabelled is seldom among them."""
    table, points = domain.ids.cpu().numpy(), np.arange(GRID) * domain.side // GRID
    weights = []
    for part in np.array_split(candidates, len(candidates) // 4096 + 1):
        start, _, width, top, left = part[:, 2:7].T[..., None, None]
        ids = table[start + (top + points[:, None]) * width + left + points]
        outlines = np.diff(ids.clip(min=0), axis=2).astype(bool).mean((1, 2))
        weights.append(outlines + EMPTY_WEIGHT * (ids > UNLABELLED).mean((1, 2)) + 1e-6)
    chances = np.concatenate(weights)
    return random.choice(candidates, count, p=chances / chances.sum())
