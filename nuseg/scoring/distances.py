"""Hausdorff distances between the borders of two masks, which may come block by block.

The definitions are medpy's: a border pixel has background, or the image's edge, among its four
neighbours, and the distances of both directions are pooled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@dataclass(frozen=True)
class Border:
    """The border pixels in `box`, as (n, 2) rows and columns from its corner."""

    box: tuple[int, int, int, int]
    points: np.ndarray


def border_of(mask: np.ndarray, inner: tuple[slice, slice], corner: tuple[int, int]) -> Border:
    """Of the `inner` part of a bool mask, whose top and left lie at `corner` of the image."""
    pixels = np.ascontiguousarray(mask).view(np.uint8)
    eroded = cv2.erode(pixels, _CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    border = (pixels > eroded)[inner]
    points = np.column_stack(np.divmod(np.flatnonzero(border), border.shape[1]))
    box = (*corner, corner[0] + border.shape[0], corner[1] + border.shape[1])
    return Border(box, points.astype(np.min_scalar_type(max(border.shape))))


def hausdorff(one: list[Border], other: list[Border]) -> tuple[float, float]:
    """The greatest distance and the 95th percentile. Both lists have the same boxes."""
    tallies = [*_squared_distances(one, other), *_squared_distances(other, one)]
    squares, which = np.unique(np.concatenate([found for found, _ in tallies]), return_inverse=True)
    ranks = np.cumsum(np.bincount(which, np.concatenate([counts for _, counts in tallies])))
    place = 0.95 * (ranks[-1] - 1)
    below, above = np.sqrt(squares[np.searchsorted(ranks, [place // 1, -(-place // 1)], "right")])
    return float(np.sqrt(squares[-1])), float(below + (above - below) * (place % 1))


def _squared_distances(starts: list[Border], ends: list[Border]) -> list[tuple[Any, Any]]:
    """For each block, the distinct squared distances from `starts` to `ends`, and their counts."""
    reached = [end for end in ends if len(end.points)]
    boxes = np.array([end.box for end in reached])

    @lru_cache(maxsize=32)
    def tree_of(index: int) -> Any:
        from scipy.spatial import KDTree

        return KDTree(reached[index].points + boxes[index, :2])

    tallies = []
    for start, end in zip(starts, ends, strict=True):
        if len(start.points):
            squares = _within_block(start, end)
            _look_beyond(start, squares, boxes, tree_of)
            tallies.append(np.unique(squares, return_counts=True))
    return tallies


def _within_block(start: Border, end: Border) -> np.ndarray:
    if not len(end.points):
        return np.full(len(start.points), np.inf)
    top, left, bottom, right = end.box
    elsewhere = np.ones((bottom - top, right - left), np.uint8)
    elsewhere[tuple(end.points.T)] = 0
    distances = cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # A squared distance is a whole number, which undoes the rounding to float32.
    return np.rint(distances[tuple(start.points.T)].astype(float) ** 2)


def _look_beyond(
    start: Border, squares: np.ndarray, boxes: np.ndarray, tree_of: Callable[[int], Any]
) -> None:
    """Lower `squares` by the other blocks, nearest first, while one of them still could."""
    points = start.points + np.array(start.box[:2])
    apart = _squared_gaps(np.array(start.box[:2]), np.array(start.box[2:]) - 1, boxes)
    for index in np.argsort(apart):
        if apart[index] >= squares.max():
            break
        if tuple(boxes[index]) == start.box:
            continue
        if (open_to := _squared_gaps(points, points, boxes[index]) < squares).any():
            nearest = np.rint(tree_of(index).query(points[open_to])[0] ** 2)
            known = squares[open_to]
            squares[open_to] = np.minimum(known, nearest)


def _squared_gaps(first: np.ndarray, last: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Between the pixels from `first` to `last`, and those of `boxes`."""
    gaps = np.maximum(boxes[..., :2] - last, first - boxes[..., 2:] + 1).clip(0)
    return (gaps**2).sum(axis=-1)
