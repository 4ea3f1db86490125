"""The network's maps of a picture of any size, as a stream of overlapping windows.

The picture is cut into blocks of a few tiles, and the network sees each tile once, with its margin.
A block's window reaches back up and left over maps that are known already. The window answers for
the nuclei centred in its `owned` box, which ends one nucleus's reach inside it, so those are whole.
The owned boxes cover the picture without overlap, so no nucleus is reported twice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from nuseg.data.histology import USUAL_MPP
from nuseg.data.pixels.slides import Box, Raster
from nuseg.errors import NusegError
from nuseg.heads.head import BACKGROUND
from nuseg.inference.tissue_map import SQUARE, TissueMap, squares_near
from nuseg.models.model import Model

# Larger tiles waste less on margins, but two workers at 1280 come close to 2 GB for a 3% gain.
TILE = 1024
REACH_UM = 32.0
# What a window cuts off is wider than this if its centre is owned, so every window drops it.
WIDEST_NUCLEUS_UM = 56.0
LONGEST_SIDE = 500_000
# A window owns a nucleus by the middle of its bounds, which is this near its centroid, in pixels.
_NEAR_CENTROID = 32

# A box, and the maps of it.
Piece = tuple[Box, np.ndarray]


class Predicted(NamedTuple):
    """The `pixels` of a block's window, and the network's maps of the block's tissue."""

    pixels: np.ndarray
    pieces: list[Piece]


@dataclass(frozen=True)
class Window:
    """`pixels` (h, w, 3) and `maps` (C, h, w) of `box`. Boxes are at the model's pixel size."""

    box: Box
    owned: Box
    pixels: np.ndarray
    maps: np.ndarray
    squares: int


class Tiling:
    """One picture's windows. `squares` counts its squares of tissue, as a measure of the work.

    With `within`, a shape in the picture's own pixels, only the squares near it are read. Tiles
    keep their places, so the nuclei centred in it are those that the whole picture would give.
    """

    def __init__(
        self, model: Model, raster: Raster, side: int = TILE, within: shapely.Geometry | None = None
    ) -> None:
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
        # The size of the picture's own pixels, as stated, estimated or else taken.
        self.own_mpp = raster.mpp or raster.estimated_mpp or self.mpp
        self._reach = math.ceil(REACH_UM / self.mpp)
        self._wanted = squares_near(within, raster, self.size, self._reach + _NEAR_CENTROID)
        self.tissue = TissueMap(raster, self.size, self.mpp, self._wanted)
        self._occupied = self.tissue.occupied
        self.squares = int(self._occupied.sum())
        self._side = side
        # Larger windows overlap less, unless they must be enlarged to a finer picture's pixels.
        self._block_side = side if self.size < raster.size else 2 * side
        self._blocks = [
            self._around(self._wanted, block)
            for block in _grid((0, 0, *self.size), self._block_side)
            if self._wanted[_squares(block)].any()
        ]
        self.tissue_blocks = [block for block in self._blocks if self._squares_in(block)]

    def in_own_pixels(self, box: Box) -> Box:
        scale = np.tile(np.divide(self.raster.size, self.size), 2)
        left, top, right, bottom = np.rint(box * scale).astype(int).tolist()
        return left, top, right, bottom

    def run_network(self, block: Box) -> Predicted:
        """Read one of `tissue_blocks`, and predict the tissue in each of its tiles."""
        box, widened = self._window_box(block), self._with_context(block)
        seen = min(box[0], widened[0]), min(box[1], widened[1]), widened[2], widened[3]
        pixels = self.raster.read(seen, self.size)
        pieces = []
        for tile in filter(self._squares_in, _grid(block, self._side)):
            part = self._around(self._occupied, tile)
            shown = self._with_context(part)
            maps = self.model.maps(pixels[None, *_inside(shown, seen)])[0]
            pieces.append((part, maps[:, *_inside(part, shown)]))
        return Predicted(pixels[_inside(box, seen)], pieces)

    def windows(self, predictions: Iterator[Predicted]) -> Iterator[Window]:
        """Every window that may hold a nucleus, given `run_network` of each of `tissue_blocks`."""
        # The lower and right edges of earlier blocks' maps.
        edges: list[Piece] = []
        for block in self._blocks:
            box = self._window_box(block)
            highest = block[1] // self._block_side * self._block_side - 2 * self._reach
            edges = [(strip, maps) for strip, maps in edges if strip[3] > highest]
            known = [(strip, maps) for strip, maps in edges if _shared(strip, box)]
            if squares := self._squares_in(block):
                pixels, fresh = next(predictions)
            elif known:
                pixels, fresh = self.raster.read(box, self.size), []
            else:
                continue
            maps = _assembled(box, known + fresh)
            edges += _edges(block, 2 * self._reach, box, maps)
            yield Window(box, self._owned(block), pixels, maps, squares)

    def _squares_in(self, box: Box) -> int:
        return int(self._occupied[_squares(box)].sum())

    def _around(self, marked: np.ndarray, box: Box) -> Box:
        """The part of `box` that holds its `marked` squares."""
        rows, columns = np.nonzero(marked[_squares(box)])
        squares = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        return self._clipped(*squares * SQUARE + box[:2] * 2)

    def _window_box(self, block: Box) -> Box:
        return self._clipped(block[0] - 2 * self._reach, block[1] - 2 * self._reach, *block[2:])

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


def _grid(box: Box, side: int) -> list[Box]:
    """The parts of `box` in each cell of a grid that starts at the picture's corner."""
    return [
        (max(left, box[0]), max(top, box[1]), min(left + side, box[2]), min(top + side, box[3]))
        for top in range(box[1] // side * side, box[3], side)
        for left in range(box[0] // side * side, box[2], side)
    ]


def _edges(block: Box, depth: int, box: Box, maps: np.ndarray) -> list[Piece]:
    """The right and lower strips of `block` in the `maps` of `box`, unless they are empty."""
    left, top, right, bottom = block
    strips = (
        (max(left, right - depth), top, right, bottom),
        (left, max(top, bottom - depth), right, bottom),
    )
    cut = [(strip, maps[:, *_inside(strip, box)]) for strip in strips]
    return [(strip, part.copy()) for strip, part in cut if part[0].max() > 0]


def _assembled(box: Box, pieces: list[Piece]) -> np.ndarray:
    maps = np.full((len(pieces[0][1]), box[3] - box[1], box[2] - box[0]), BACKGROUND, np.int8)
    for place, piece in pieces:
        if shared := _shared(place, box):
            maps[:, *_inside(shared, box)] = piece[:, *_inside(shared, place)]
    return maps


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
