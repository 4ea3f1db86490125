"""The network's masks of a picture of any size, as a stream of overlapping windows.

The picture is cut into tiles, and the network sees each pixel once, plus its own margin. A
tile's window reaches back up and left over masks that are known already. The window answers for
the nuclei centred in its `owned` box, which ends one nucleus's reach inside it, so those are whole.
The owned boxes cover the picture without overlap, so no nucleus is reported twice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from nuseg.data.slides import Box, Raster
from nuseg.data.tissue import SQUARE, occupied_squares
from nuseg.errors import NusegError

# Larger tiles waste less on margins, but two workers at 1280 come close to 2 GB for a 3% gain.
TILE = 1024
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


class Predicted(NamedTuple):
    """The `pixels` of a tile's window, and the network's `masks` of a `part` of the tile."""

    pixels: np.ndarray
    part: Box
    masks: np.ndarray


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

    def __init__(self, model: Segmenter, raster: Raster, side: int = TILE) -> None:
        if side < SQUARE or side % SQUARE:
            raise NusegError(f"The tile size must be a multiple of {SQUARE} pixels, not {side}.")
        self.model, self.raster = model, raster
        self.size = width, height = raster.size_at(model.mpp)
        if max(self.size) > LONGEST_SIDE:
            raise NusegError(
                f"{raster.name} would be {width:,} by {height:,} pixels at the model's scale, "
                f"and the limit is {LONGEST_SIDE:,} a side. Check --mpp, or crop it."
            )
        self.mpp = model.mpp or raster.mpp or USUAL_MPP
        self._reach = math.ceil(REACH_UM / self.mpp)
        self._occupied = occupied_squares(raster, self.size, self.mpp)
        self.squares = int(self._occupied.sum())
        self._tiles = [
            self._clipped(left, top, left + side, top + side)
            for top in range(0, height, side)
            for left in range(0, width, side)
        ]
        self.tissue_tiles = [tile for tile in self._tiles if self._occupied[_squares(tile)].any()]

    def run_network(self, tile: Box) -> Predicted:
        """Read one of `tissue_tiles` and predict the smallest box around its tissue."""
        rows, columns = np.nonzero(self._occupied[_squares(tile)])
        squares = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        part = self._clipped(*squares * SQUARE + tile[:2] * 2)
        box, shown = self._window_box(tile), self._with_context(part)
        seen = self._clipped(*np.minimum(box, shown)[:2], *np.maximum(box, shown)[2:])
        pixels = self.raster.read(seen, self.size)
        masks = self.model.masks(pixels[None, *_inside(shown, seen)])[0]
        return Predicted(pixels[_inside(box, seen)], part, masks[:, *_inside(part, shown)])

    def windows(self, predictions: Iterator[Predicted]) -> Iterator[Window]:
        """Every window that may hold a nucleus, given `run_network` of each of `tissue_tiles`."""
        # The lower and right edges of earlier tiles' masks, eight pixels to a byte.
        edges: list[tuple[Box, np.ndarray]] = []
        for tile in self._tiles:
            box = self._window_box(tile)
            edges = [(strip, bits) for strip, bits in edges if strip[3] > box[1]]
            pieces = [
                (strip, np.unpackbits(bits, axis=-1))
                for strip, bits in edges
                if _shared(strip, box)
            ]
            if squares := int(self._occupied[_squares(tile)].sum()):
                pixels, part, masks = next(predictions)
                pieces.append((part, masks))
            elif pieces:
                pixels = self.raster.read(box, self.size)
            else:
                continue
            masks = _assembled(box, pieces)
            edges += _edges(tile, 2 * self._reach, box, masks)
            yield Window(box, self._owned(tile), pixels, masks, squares)

    def _window_box(self, tile: Box) -> Box:
        return self._clipped(tile[0] - 2 * self._reach, tile[1] - 2 * self._reach, *tile[2:])

    def _with_context(self, box: Box) -> Box:
        context, stride = self.model.context, self.model.stride
        left, top = ((edge - context) // stride * stride for edge in box[:2])
        right, bottom = (math.ceil((edge + context) / stride) * stride for edge in box[2:])
        return self._clipped(left, top, right, bottom)

    def _owned(self, tile: Box) -> Box:
        left, top, right, bottom = (
            edge if edge == limit else max(0, edge - self._reach)
            for edge, limit in zip(tile, self.size * 2, strict=True)
        )
        return left, top, right, bottom

    def _clipped(self, left: int, top: int, right: int, bottom: int) -> Box:
        width, height = self.size
        return max(0, int(left)), max(0, int(top)), min(width, int(right)), min(height, int(bottom))


def _edges(tile: Box, depth: int, box: Box, masks: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    """The right and lower strips of `tile` in the `masks` of `box`, unless they are empty."""
    left, top, right, bottom = tile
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
