"""A domain's training images, held on the device, and the crops that each step draws from them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nuseg.methods.base import Crops
from nuseg.networks.standardiser import Standardiser
from nuseg.specs.runs import Recipe

# The discriminators halve their input five times.
MIN_CROP = 32
# A nucleus's core is what lies further than this from its outline, in pixels.
CORE_MARGIN = 3
NUCLEUS, CORE = 1, 2


@dataclass(frozen=True)
class Tile:
    """An RGB image (H, W, 3) and its instance labels (H, W), if training may see them."""

    image: NDArray[np.uint8]
    labels: NDArray[np.int32] | None = None


class Domain:
    """All pixels in one table of red, green, blue and class, so that a batch is a single gather."""

    def __init__(self, tiles: Sequence[Tile], crop: int, cores: bool, device: torch.device) -> None:
        self.side = max(MIN_CROP, min(crop, max(max(tile.image.shape[:2]) for tile in tiles)))
        self.shapes = np.array([np.maximum(tile.image.shape[:2], self.side) for tile in tiles])
        self.starts = np.concatenate([[0], self.shapes.prod(1).cumsum()])
        self.labelled = np.array([tile.labels is not None for tile in tiles])
        table = np.empty((self.starts[-1], 4), np.uint8)
        for tile, start, shape in zip(tiles, self.starts, self.shapes, strict=False):
            pixels = np.dstack([tile.image, _classes(tile, cores)])
            missing = [(0, extra) for extra in shape - pixels.shape[:2]]
            padded = np.pad(pixels, [*missing, (0, 0)], mode="symmetric")
            table[start : start + shape.prod()] = padded.reshape(-1, 4)

        digest = hashlib.sha256(table.data)
        digest.update(self.shapes.tobytes() + self.labelled.tobytes())
        self.checksum = digest.hexdigest()
        self.pixels = torch.from_numpy(table).to(device)
        self.classes = torch.tensor([NUCLEUS, CORE] if cores else [NUCLEUS], device=device)

    @property
    def images(self) -> list[Tensor]:
        """Each image as (3, H, W) uint8."""
        return [
            self.pixels[start : start + height * width, :3].view(height, width, 3).permute(2, 0, 1)
            for start, (height, width) in zip(self.starts, self.shapes, strict=False)
        ]


class CropStream:
    """The crops of every step, planned at the start: a step's batch depends only on its number."""

    def __init__(
        self,
        domain: Domain,
        standardise: Standardiser,
        recipe: Recipe,
        seed: Sequence[int],
        labelled_only: bool = False,
    ) -> None:
        self.domain = domain
        self.standardise = standardise
        pool = np.flatnonzero(domain.labelled) if labelled_only else np.arange(len(domain.shapes))
        plan = _plan_crops(domain, pool, recipe, np.random.default_rng(seed))
        device = domain.pixels.device
        self.plan = torch.from_numpy(plan).view(recipe.steps, recipe.batch, -1).to(device)
        self.offsets = torch.arange(domain.side, device=device)

    def crops(self, step: Tensor) -> Crops:
        """`step` is a one-element tensor, so that a replayed CUDA graph sees it change."""
        index, labelled, corner, down, across = self.plan.index_select(0, step)[0].unbind(1)
        rows = corner[:, None] + down[:, None] * self.offsets
        positions = rows[:, :, None] + (across[:, None] * self.offsets)[:, None, :]
        packed = self.domain.pixels.view(torch.int32).take(positions)
        pixels = packed[..., None].view(torch.uint8).permute(0, 3, 1, 2).contiguous()
        rgb = pixels[:, :3] / 255
        return Crops(
            rgb=rgb,
            image=self.standardise(rgb),
            mask=(pixels[:, 3:] >= self.domain.classes[:, None, None]).float(),
            labelled=labelled.float(),
            index=index,
        )


def _plan_crops(
    domain: Domain, pool: NDArray[np.intp], recipe: Recipe, random: np.random.Generator
) -> NDArray[np.int64]:
    """Per crop: its image, whether it is labelled, its first pixel, its moves down and across."""
    count = recipe.steps * recipe.batch
    epochs = np.tile(pool, (-(-count // len(pool)), 1))
    index = random.permuted(epochs, axis=1).ravel()[:count]
    height, width = domain.shapes[index].T
    top = random.integers(height - domain.side + 1)
    left = random.integers(width - domain.side + 1)
    # Two flips and a transposition give all eight flips and quarter turns.
    upward, backward, transposed = random.integers(2, size=(3, count)) * recipe.augment
    last = domain.side - 1
    corner = domain.starts[index] + (top + last * upward) * width + left + last * backward
    moves = np.stack([width * (1 - 2 * upward), 1 - 2 * backward])
    down, across = np.where(transposed, moves[::-1], moves)
    return np.stack([index, domain.labelled[index], corner, down, across], axis=1)


def _classes(tile: Tile, cores: bool) -> NDArray[np.uint8]:
    if tile.labels is None:
        return np.zeros(tile.image.shape[:2], np.uint8)
    nucleus = tile.labels > 0
    if not cores:
        return nucleus.astype(np.uint8)
    import cv2

    ids = tile.labels.astype(np.float32)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * CORE_MARGIN + 1,) * 2)
    inside = cv2.erode(ids, disc) == cv2.dilate(ids, disc)
    return nucleus.astype(np.uint8) + (nucleus & inside)
