"""From polygons to pixels: a pixel belongs to an outline that holds its centre."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Outline = list[np.ndarray]
"""Rings of (x, y) vertices. A point is inside when an odd number of them surround it.

Pixel (0, 0) spans 0 to 1.
"""

# So many outlines are filled at a time, which bounds the memory of their pixels' indices.
_BATCH = 2_000


def boxes_of(outlines: Sequence[Outline]) -> np.ndarray:
    """float (n, 4): left, top, right and bottom."""
    boxes = [np.empty((0, 4))]
    for start in range(0, len(outlines), _BATCH):
        vertices, owner, _ = _vertices(outlines[start : start + _BATCH])
        first = np.flatnonzero(np.diff(owner, prepend=-1))
        boxes.append(np.hstack([end.reduceat(vertices, first) for end in (np.minimum, np.maximum)]))
    return np.concatenate(boxes)


def areas_of(outlines: Sequence[Outline]) -> np.ndarray:
    """float (n,): the area within each outline's first ring."""
    areas = [np.empty(0)]
    for start in range(0, len(outlines), _BATCH):
        ahead, owner, following = _vertices([rings[:1] for rings in outlines[start:][:_BATCH]])
        (x0, y0), (x1, y1) = ahead.T, ahead[following].T
        areas.append(np.abs(np.bincount(owner, (x0 - x1) * (y0 + y1))) / 2)
    return np.concatenate(areas)


def rasterise(
    outlines: Sequence[Outline],
    shape: tuple[int, ...],
    origin: ArrayLike = (0, 0),
    scale: ArrayLike = 1.0,
) -> np.ndarray:
    """int32 (H, W), in which outline i has the id i + 1 and later outlines lie on top.

    The canvas starts at `origin`, (x, y) in the outlines' units, and has `scale` pixels per unit.
    """
    labels = np.zeros(shape[0] * shape[1], np.int32)
    for done in range(0, len(outlines), _BATCH):
        owner, row, start, stop = _spans(outlines[done : done + _BATCH], shape, origin, scale)
        span, along = _counted_out(stop - start)
        ids = (owner + done + 1).astype(np.int32)
        np.maximum.at(labels, (row * shape[1] + start)[span] + along, ids[span])
    return labels.reshape(shape[:2])


def covered(
    outlines: Sequence[Outline],
    shape: tuple[int, ...],
    origin: ArrayLike = (0, 0),
    scale: ArrayLike = 1.0,
) -> np.ndarray:
    """bool (H, W): `rasterise(...) > 0`, in little memory however large the outlines are."""
    if not outlines:
        return np.zeros(shape[:2], bool)
    _, row, start, stop = _spans(outlines, shape, origin, scale)
    steps = np.zeros((shape[0], shape[1] + 1), np.int16)
    np.add.at(steps, (row, start), 1)
    np.add.at(steps, (row, stop), -1)
    return np.cumsum(steps, axis=1, out=steps)[:, :-1] > 0


def _spans(
    outlines: Sequence[Outline], shape: tuple[int, ...], origin: ArrayLike, scale: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The outline, row, first column and end column of each stretch of pixels inside.

    A centre on a right or lower edge is inside, as in MATLAB's poly2mask.
    """
    vertices, owner, following = _vertices(outlines)
    # Shifted so that pixel centres fall on whole numbers.
    vertices = (vertices - np.asarray(origin)) * np.asarray(scale) - 0.5
    # Each is worked out from its own corner, so that rounding does not depend on where it lies.
    corners = np.minimum.reduceat(vertices, np.flatnonzero(np.diff(owner, prepend=-1)))
    corners = (np.floor(corners) + 1).clip(0, shape[1::-1]).astype(np.intp)[owner]
    (left, top), vertices = corners.T, vertices - corners
    (x0, y0), (x1, y1) = vertices.T, vertices[following].T
    ends = np.floor([np.minimum(y0, y1), np.maximum(y0, y1)]) + 1
    first, last = ends.clip(0, shape[0] - top).astype(np.intp)
    edge, step = _counted_out(last - first)
    row = first[edge] + step
    x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    row += top[edge]
    column = (np.floor(x) + 1 + left[edge]).clip(0, shape[1]).astype(np.intp)
    # An outline crosses each row an even number of times, so in order its crossings pair up.
    crossings = np.sort((owner[edge] * shape[0] + row) * (shape[1] + 1) + column)
    line, column = np.divmod(crossings, shape[1] + 1)
    return *np.divmod(line[::2], shape[0]), column[::2], column[1::2]


def _vertices(outlines: Sequence[Outline]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All vertices, the outline of each, and the index of the next one in its ring."""
    rings = [ring for outline in outlines for ring in outline]
    lengths = np.array([len(ring) for ring in rings])
    owners = np.repeat(np.arange(len(outlines)), [len(outline) for outline in outlines])
    following = np.arange(1, lengths.sum() + 1)
    following[np.cumsum(lengths) - 1] -= lengths
    return np.concatenate(rings), np.repeat(owners, lengths), following


def _counted_out(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair (i, j) with j < counts[i]."""
    item = np.repeat(np.arange(len(counts)), counts)
    return item, np.arange(len(item)) - (np.cumsum(counts) - counts)[item]
