"""Labels that can be drawn by the piece and at any scale, whether of pixels or of polygons."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise, product
from typing import Any

import numpy as np

from nuseg.data.histology import UNLABELLED
from nuseg.data.labels.rasterising import Outline, areas_of, boxes_of, covered, rasterise

Size = tuple[int, int]
Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Painted:
    """A mask: int32 (H, W) ids. Without `has_instances` they number a binary mask's components."""

    ids: np.ndarray
    has_instances: bool

    @property
    def size(self) -> Size:
        return self.ids.shape[1], self.ids.shape[0]

    @property
    def is_whole(self) -> bool:
        return bool(self.ids.min() >= 0)

    def draw(self, box: Box | None = None, size: Size | None = None) -> np.ndarray:
        """int32 (h, w): `box` of the labels as if all of them had been resized to `size`."""
        if box is None:
            return self.ids
        columns, rows = (
            (2 * np.arange(box[axis], box[axis + 2]) + 1) * self.size[axis] // (2 * side)
            for axis, side in enumerate(size or self.size)
        )
        return self.ids[np.ix_(rows, columns)]

    def nucleus_areas(self) -> np.ndarray:
        return np.bincount(self.ids[self.ids > 0])[1:]

    def labelled_area(self) -> float:
        return float(np.count_nonzero(self.ids >= 0))

    def labelled_boxes(self) -> np.ndarray:
        """float (n, 4): boxes that together hold all that is labelled."""
        labelled = self.ids >= 0
        columns, rows = (np.flatnonzero(labelled.any(axis=axis)) for axis in (0, 1))
        corners = [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1] if rows.size else []
        return np.array(corners, float).reshape(-1, 4)


@dataclass(frozen=True)
class Outlined:
    """The outlines that count, on an image or slide of `size`.

    All of it is labelled if `regions` is None, and else those. If there are none, the nuclei are,
    with a `rim` of background. `ignored` parts and `stray` outlines are unlabelled in any case.
    `is_doubtful` where all might be labelled after all, since no picture showed otherwise.
    """

    size: Size
    nuclei: list[Outline]
    regions: list[Outline] | None = None
    ignored: list[Outline] = field(default_factory=list)
    stray: list[Outline] = field(default_factory=list)
    is_doubtful: bool = False

    has_instances = True

    @property
    def is_whole(self) -> bool:
        return self.regions is None and not self.ignored

    @cached_property
    def boxes(self) -> np.ndarray:
        return boxes_of(self.nuclei)

    @cached_property
    def rim(self) -> float:
        return rim_of(self.nucleus_areas())

    @cached_property
    def _stray_boxes(self) -> np.ndarray:
        return boxes_of(self.stray)

    def draw(self, box: Box | None = None, size: Size | None = None) -> np.ndarray:
        """As `Painted.draw`. Nucleus i has the id i + 1 in every box."""
        scale = np.divide(size or self.size, self.size)
        pad = max(1, round(self.rim * scale[0])) if self.regions == [] else 0
        padded = np.add(box or (0, 0, *self.size), (-pad, -pad, pad, pad))
        window = padded / np.tile(scale, 2)
        canvas = (tuple(padded[:1:-1] - padded[1::-1]), window[:2], scale)

        near = reaching(self.boxes, window)
        ids = rasterise([self.nuclei[index] for index in near], *canvas)
        if len(near) < len(self.nuclei):
            ids = np.append(0, near + 1).astype(np.int32)[ids]
        if self.regions:
            ids[~covered(self.regions, *canvas)] = UNLABELLED
        elif pad:
            ids = with_rims_only(ids, pad)
        if stray := [self.stray[index] for index in reaching(self._stray_boxes, window)]:
            ids[covered(stray, *canvas) & (ids == 0)] = UNLABELLED
        if self.ignored:
            ids[covered(self.ignored, *canvas)] = UNLABELLED
        return ids[pad:-pad, pad:-pad] if pad else ids

    def nucleus_areas(self) -> np.ndarray:
        return areas_of(self.nuclei)

    def labelled_area(self) -> float:
        """In pixels, from the polygons."""
        import shapely

        area = shapely.box(0, 0, *self.size)
        if self.regions:
            area &= shapely.union_all(list(map(geometry_of, self.regions)))
        elif self.regions is not None:
            area &= shapely.union_all(
                [geometry_of(rings).buffer(self.rim) for rings in self.nuclei]
            )
        return float((area - shapely.union_all(list(map(geometry_of, self.ignored)))).area)

    def labelled_boxes(self, side: int = 512) -> np.ndarray:
        """As `Painted.labelled_boxes`. Lone outlines share a box within squares of `side`."""
        if self.regions is None:
            return np.array([[0, 0, *self.size]], float)
        if self.regions or not self.nuclei:
            return boxes_of(self.regions)
        squares = (self.boxes[:, :2] + self.boxes[:, 2:]) // (2 * side)
        square = np.unique(squares, axis=0, return_inverse=True)[1].ravel()
        shared = np.tile([np.inf, np.inf, -np.inf, -np.inf], (square.max() + 1, 1))
        np.minimum.at(shared[:, :2], square, self.boxes[:, :2] - self.rim)
        np.maximum.at(shared[:, 2:], square, self.boxes[:, 2:] + self.rim)
        return shared


Labels = Painted | Outlined


def geometry_of(outline: Outline) -> Any:
    """A valid shapely geometry."""
    import shapely

    rings = shapely.make_valid([shapely.Polygon(ring) for ring in outline], method="structure")
    return reduce(shapely.symmetric_difference, rings)


def diameter_of(areas: np.ndarray) -> float:
    """That of a circle of the median area; 0 if there is none."""
    return float(2 * np.sqrt(np.median(areas) / np.pi)) if len(areas) else 0.0


def rim_of(areas: np.ndarray) -> float:
    """How far an outline vouches for the background around it: too little to hold a neighbour."""
    return max(1.0, diameter_of(areas) / 10)


def with_rims_only(ids: np.ndarray, rim: int) -> np.ndarray:
    """`ids` with the background farther than `rim` pixels from any nucleus made unlabelled."""
    import cv2

    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rim + 1, 2 * rim + 1))
    return np.where(cv2.dilate((ids > 0).view(np.uint8), disc), ids, np.int32(UNLABELLED))


def reaching(boxes: np.ndarray, window: Sequence[float] | np.ndarray) -> np.ndarray:
    """The indices of the (n, 4) `boxes` that overlap `window`."""
    left, top, right, bottom = window
    across = np.flatnonzero((boxes[:, 0] < right) & (boxes[:, 2] > left))
    return across[(boxes[across, 1] < bottom) & (boxes[across, 3] > top)]


def cells_of(area: np.ndarray, size: Size, side: int) -> list[Box]:
    """The part of the box `area` that lies within `size`, cut evenly to at most `side` pixels."""
    first, last = np.floor(area[:2]).clip(0, size), np.ceil(area[2:]).clip(0, size)
    columns, rows = (
        pairwise(np.linspace(start, stop, int(np.ceil((stop - start) / side)) + 1, dtype=int))
        for start, stop in zip(first, last, strict=True)
    )
    return [(int(x0), int(y0), int(x1), int(y1)) for (y0, y1), (x0, x1) in product(rows, columns)]
