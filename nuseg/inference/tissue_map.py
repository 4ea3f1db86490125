"""A coarse map of a picture's tissue: where to run the network, and what to count and measure."""

import math
from collections.abc import Callable
from itertools import product

import cv2
import numpy as np
import shapely

from nuseg.data.pixels.appearance import SMALLEST_SIDE, Appearance, appearance_of
from nuseg.data.pixels.slides import Box, Picture, Raster, Size
from nuseg.data.samples import evenly_spread
from nuseg.inference import ink

SQUARE = 256
# At this pixel size a nucleus is still two pixels wide, while the sensor's noise is gone.
SURVEY_MPP = 4.0
GLASS_CONTRAST = 12
MOST_SAMPLES = 16
_CHUNK_SQUARES = 32
_ROWS_AT_ONCE = 1024

Rule = Callable[[np.ndarray, float], ink.Cover]


class TissueMap:
    """Surveys `raster`, as it is at `size` and `mpp`, in bounded memory.

    Only the SQUARE-pixel squares at which the bool (rows, columns) `wanted` is set are read.
    Of those, `occupied` marks the ones that are not blank. Blank means even in colour, so grey or
    tinted glass is skipped and a lone pale nucleus is not. `samples` are the pixels of a few
    squares of tissue from all over, and `appearance` is what they look like.
    """

    def __init__(self, raster: Raster, size: Size, mpp: float, wanted: np.ndarray) -> None:
        self._raster, self._size, self._wanted = raster, size, wanted
        # A power of two, so that a square is a whole number of bytes wide in the packed map.
        shrink = 2 ** round(math.log2(np.clip(min(SURVEY_MPP / mpp, min(size) / 16), 1, 32)))
        self._mpp, self._per_square = mpp * shrink, SQUARE // shrink
        self._cells = width, height = math.ceil(size[0] / shrink), math.ceil(size[1] / shrink)
        self._scale = np.divide(self._cells, raster.size)
        self._tissue, self._spurious = np.zeros((2, height, math.ceil(width / 8)), np.uint8)
        self.occupied = np.zeros_like(wanted)
        self._fullness = np.zeros(wanted.shape, np.int32)

        self._survey(ink.cover_of_h_and_e)
        self.sample_boxes = self._spread_squares()
        self.samples = [raster.read(box, size) for box in self.sample_boxes]
        self.appearance = appearance_of(_side_by_side(self.samples))
        if rule := self._other_rule():
            self._survey(rule)

    def is_spurious(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (N, 2) `points`, in the picture's own pixels, is on ink or bare glass."""
        x, y = (points * self._scale).astype(int).T
        return (self._spurious[y, x // 8] >> (7 - x % 8)) & 1 > 0

    def area(self, shape: shapely.Geometry | None = None) -> float:
        """The tissue in `shape`, or in all, in square pixels of the picture."""
        if shape is None:
            return int(np.bitwise_count(self._tissue).sum()) / float(self._scale.prod())
        if shape.is_empty:
            return 0.0
        rings = [
            shapely.get_coordinates(ring) * self._scale - 0.5
            for ring in shapely.get_rings(shapely.get_parts(shape))
        ]
        least, greatest = (np.reshape(shape.bounds, (2, 2)) * self._scale).astype(int)
        left, right = least[0] // 8, greatest[0] // 8 + 1
        cells = covered = 0
        for top in range(least[1], min(greatest[1] + 1, self._cells[1]), _ROWS_AT_ONCE):
            rows = slice(top, min(top + _ROWS_AT_ONCE, greatest[1] + 1))
            tissue = np.unpackbits(self._tissue[rows, left:right], axis=1)
            tissue = tissue[:, : self._cells[0] - 8 * left]
            moved = [np.rint((ring - (8 * left, top)) * 16).astype(np.int32) for ring in rings]
            inside = np.zeros(tissue.shape, np.uint8)
            cv2.fillPoly(inside, moved, 1, shift=4)
            cells += int(inside.sum())
            covered += int((inside & tissue).sum())
        # As a share, so that a region full of tissue has exactly its own area of it.
        return float(shape.area * covered / max(cells, 1))

    def _other_rule(self) -> Rule | None:
        if self.appearance == Appearance.FLUORESCENCE:
            return ink.cover_of_dark_field
        if self.appearance == Appearance.BLANK:  # Too faint or too small to be judged.
            is_h_and_e = not self.occupied.any() or (
                self._fullness.any() and min(self._size) >= SMALLEST_SIDE
            )
        else:
            is_h_and_e = self.appearance == Appearance.H_AND_E
        return None if is_h_and_e else ink.cover_of_bright_field

    def _survey(self, rule: Rule) -> None:
        corners = (range(0, count, _CHUNK_SQUARES) for count in self._wanted.shape)
        for top, left in product(*corners):
            chunk = self._wanted[top : top + _CHUNK_SQUARES, left : left + _CHUNK_SQUARES]
            if chunk.any():
                x, y, width, height = cv2.boundingRect(chunk.astype(np.uint8))
                self._survey_squares((left + x, top + y, left + x + width, top + y + height), rule)

    def _survey_squares(self, squares: Box, rule: Rule) -> None:
        margin = math.ceil(ink.INFLUENCE_UM / self._mpp)
        box = np.minimum(np.multiply(squares, self._per_square), self._cells * 2)
        seen = np.clip(box + np.multiply(margin, (-1, -1, 1, 1)), 0, self._cells * 2)
        pixels = self._raster.read(tuple(seen.tolist()), self._cells)
        left, top, right, bottom = box - np.tile(seen[:2], 2)
        own = np.s_[top:bottom, left:right]

        place = np.s_[squares[1] : squares[3], squares[0] : squares[2]]
        # Widened, to catch what lies on a square's edge.
        reach = np.ones((3, 3), np.uint8)
        lightest = self._by_square(np.maximum, cv2.dilate(pixels, reach)[own])
        darkest = self._by_square(np.minimum, cv2.erode(pixels, reach)[own])
        uneven = (lightest - darkest).max(axis=2) > GLASS_CONTRAST
        self.occupied[place] = uneven & self._wanted[place]

        packed = np.s_[box[1] : box[3], box[0] // 8 : math.ceil(box[2] / 8)]
        # Most of a slide is glass, which one pixel of each square is enough to show.
        if not uneven.any() and not rule(darkest, self._mpp).tissue.any():
            self._tissue[packed] = 0
            return
        cover = rule(pixels, self._mpp)
        self._tissue[packed] = np.packbits(cover.tissue[own], axis=1)
        self._spurious[packed] = np.packbits(cover.spurious[own], axis=1)
        fullness = self._by_square(np.add, cover.tissue[own].astype(np.int32))
        # A pen would sway the verdicts on the samples, so inked squares are the last to be chosen.
        inked = self._by_square(np.logical_or, cover.ink[own])
        self._fullness[place] = np.where(inked, fullness > 0, fullness) * self.occupied[place]

    def _by_square(self, reduction: np.ufunc, cells: np.ndarray) -> np.ndarray:
        tops, lefts = (np.arange(0, side, self._per_square) for side in cells.shape[:2])
        return reduction.reduceat(reduction.reduceat(cells, tops), lefts, axis=1)

    def _spread_squares(self) -> list[Box]:
        """Of those with at least half the tissue of the fullest, moved inside the picture."""
        full = np.argwhere(self.occupied & (2 * self._fullness >= self._fullness.max()))
        farthest = np.maximum(np.subtract(self._size, SQUARE), 0)
        corners = np.minimum(full[:, ::-1] * SQUARE, farthest)
        return [
            (*corner.tolist(), *np.minimum(corner + SQUARE, self._size).tolist())
            for corner in evenly_spread(list(corners), MOST_SAMPLES)
        ]


def squares_near(
    shape: shapely.Geometry | None, raster: Raster, size: Size, reach: int
) -> np.ndarray:
    """bool (rows, columns): the squares at `size` within `reach` of `shape`, along each axis."""
    near = np.full((math.ceil(size[1] / SQUARE), math.ceil(size[0] / SQUARE)), shape is None)
    scale = np.divide(size, raster.size)
    for part in shapely.get_parts(shapely.transform(shape, lambda points: points * scale)):
        least, greatest = np.reshape(part.bounds, (2, 2)) + np.array([[-reach], [reach]])
        left, top = np.maximum(least // SQUARE, 0).astype(int)
        right, bottom = np.minimum(greatest // SQUARE + 1, near.shape[::-1]).astype(int)
        shapely.prepare(part)
        x = np.arange(left, right) * SQUARE - reach
        for row in range(top, bottom):
            y, side = row * SQUARE - reach, SQUARE + 2 * reach
            near[row, left:right] |= part.intersects(shapely.box(x, y, x + side, y + side))
    return near


def _side_by_side(samples: list[np.ndarray]) -> Picture:
    if not samples:
        return Picture(np.zeros((1, 1, 3), np.uint8))
    side = math.ceil(math.sqrt(len(samples)))
    rows = [
        np.hstack([samples[(row * side + column) % len(samples)] for column in range(side)])
        for row in range(math.ceil(len(samples) / side))
    ]
    return Picture(np.vstack(rows))
