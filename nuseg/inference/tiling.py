"""The network's masks of a picture of any size, as a stream of overlapping windows.

The picture is cut into blocks, and the network sees each pixel once, plus its own margin. A
block's window reaches back up and left over masks that are known already. The window answers for
the nuclei centred in its `owned` box, which ends one nucleus's reach inside it, so those are whole.
The owned boxes cover the picture without overlap, so no nucleus is reported twice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nuseg.data.slides import Box, Raster
from nuseg.data.tissue import SQUARE, occupied_squares
from nuseg.errors import NusegError

TILE = 1024
TILES_PER_BLOCK_SIDE = 2
REACH_UM = 32.0
# What a window cuts off is wider than this if its centre is owned, so every window drops it.
WIDEST_NUCLEUS_UM = 56.0
USUAL_MPP = 0.25
LONGEST_SIDE = 500_000


class Segmenter(Protocol):
    """What prediction needs of a model."""

    @property
    def mpp(self) -> float | None:
        """The pixel size that it was trained at."""

    @property
    def identity(self) -> str:
        """Differs between models that may give different answers."""

    @property
    def method(self) -> str: ...

    @property
    def stride(self) -> int:
        """Tiles that start on multiples of this give the same answers."""

    @property
    def context(self) -> int:
        """The pixels of margin that it needs."""

    def masks(self, images: np.ndarray) -> np.ndarray:
        """uint8 (N, H, W, 3) to bool (N, C, H, W): foreground, then cores if it learned them."""


@dataclass(frozen=True)
class Window:
    """`pixels` (h, w, 3) and `masks` (C, h, w) of `box`. Boxes are at the model's pixel size."""

    box: Box
    owned: Box
    pixels: np.ndarray
    masks: np.ndarray
    squares: int


class Tiling:
    """One picture's windows. `squares` counts its squares of tissue, as a measure of the work."""

    def __init__(self, model: Segmenter, raster: Raster, tile: int = TILE) -> None:
        if tile < SQUARE or tile % SQUARE:
            raise NusegError(f"The tile size must be a multiple of {SQUARE} pixels, not {tile}.")
        self.model, self.raster, self.tile = model, raster, tile
        self.size = raster.size_at(model.mpp)
        if max(self.size) > LONGEST_SIDE:
            raise NusegError(
                f"{raster.name} would be {self.size[0]:,} by {self.size[1]:,} pixels at the "
                f"model's scale, and the limit is {LONGEST_SIDE:,} a side. Check --mpp, or crop it."
            )
        self.mpp = model.mpp or raster.mpp or USUAL_MPP
        self._reach = math.ceil(REACH_UM / self.mpp)
        self._occupied = occupied_squares(raster, self.size, self.mpp)
        self.squares = int(self._occupied.sum())

    def __iter__(self) -> Iterator[Window]:
        # The lower and right edges of earlier blocks' masks, eight pixels to a byte.
        edges: list[tuple[Box, np.ndarray]] = []
        overlap = 2 * self._reach
        for block in _grid((0, 0, *self.size), self.tile * TILES_PER_BLOCK_SIDE):
            box = self._clipped(block[0] - overlap, block[1] - overlap, *block[2:])
            edges = [edge for edge in edges if edge[0][3] > box[1]]
            known = [
                (strip, np.unpackbits(bits, axis=-1))
                for strip, bits in edges
                if _shared(strip, box)
            ]
            parts = [part for tile in _grid(block, self.tile) if (part := self._tissue_in(tile))]
            if not parts and not known:
                continue

            seen = self._with_context(box)
            pixels = self.raster.read(seen, self.size)
            fresh = [(part, self._masks(part, pixels, seen)) for part in parts]
            masks = _assembled(box, known + fresh)
            edges += _edges(block, overlap, box, masks)
            squares = int(self._occupied[_squares(block)].sum())
            yield Window(box, self._owned(block), pixels[_inside(box, seen)], masks, squares)

    def _tissue_in(self, tile: Box) -> Box | None:
        """The smallest box around the tile's tissue."""
        rows, columns = np.nonzero(self._occupied[_squares(tile)])
        if not rows.size:
            return None
        left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        return self._clipped(*np.multiply((left, top, right, bottom), SQUARE) + tile[:2] * 2)

    def _masks(self, part: Box, pixels: np.ndarray, seen: Box) -> np.ndarray:
        shown = self._with_context(part)
        images = np.ascontiguousarray(pixels[_inside(shown, seen)])[None]
        return self.model.masks(images)[0][:, *_inside(part, shown)]

    def _with_context(self, box: Box) -> Box:
        context, stride = self.model.context, self.model.stride
        left, top = ((edge - context) // stride * stride for edge in box[:2])
        right, bottom = (math.ceil((edge + context) / stride) * stride for edge in box[2:])
        return self._clipped(left, top, right, bottom)

    def _owned(self, block: Box) -> Box:
        left, top, right, bottom = (
            edge if edge == limit else max(0, edge - self._reach)
            for edge, limit in zip(block, self.size * 2, strict=True)
        )
        return left, top, right, bottom

    def _clipped(self, left: int, top: int, right: int, bottom: int) -> Box:
        width, height = self.size
        return max(0, int(left)), max(0, int(top)), min(width, int(right)), min(height, int(bottom))


def _grid(box: Box, side: int) -> Iterator[Box]:
    for top in range(box[1], box[3], side):
        for left in range(box[0], box[2], side):
            yield left, top, min(left + side, box[2]), min(top + side, box[3])


def _edges(block: Box, depth: int, box: Box, masks: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    """The right and lower strips of `block` in the `masks` of `box`, unless they are empty."""
    left, top, right, bottom = block
    strips = (
        (max(left, right - depth), top, right, bottom),
        (left, max(top, bottom - depth), right, bottom),
    )
    cut = [(strip, masks[:, *_inside(strip, box)]) for strip in strips]
    return [(strip, np.packbits(part, axis=-1)) for strip, part in cut if part.any()]


def _assembled(box: Box, pieces: list[tuple[Box, np.ndarray]]) -> np.ndarray:
    masks = np.zeros((len(pieces[0][1]), box[3] - box[1], box[2] - box[0]), bool)
    for place, piece in pieces:
        if shared := _shared(place, box):
            masks[:, *_inside(shared, box)] = piece[:, *_inside(shared, place)]
    return masks


def _shared(one: Box, other: Box) -> Box | None:
    left, top = max(one[0], other[0]), max(one[1], other[1])
    right, bottom = min(one[2], other[2]), min(one[3], other[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def _inside(part: Box, whole: Box) -> tuple[slice, slice]:
    """The rows and columns of `part` in an array that holds `whole`."""
    return np.s_[part[1] - whole[1] : part[3] - whole[1], part[0] - whole[0] : part[2] - whole[0]]


def _squares(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = (math.ceil(edge / SQUARE) for edge in box)
    return np.s_[top:bottom, left:right]
