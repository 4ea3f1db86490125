"""Polygons that follow pixel edges, traced for all nuclei of a label map at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csgraph, csr_array


@dataclass(frozen=True)
class Outlines:
    """The polygons of many nuclei, in shared arrays.

    Ring r is `points[rings[r]:rings[r + 1]]`: integer (x, y), its first point repeated last.
    Nucleus n has the rings `nuclei[n]` up to `nuclei[n + 1]`: its shell, whose signed area is
    positive, then its holes. It was traced from the label `labels[n]`.
    """

    points: np.ndarray
    rings: np.ndarray
    nuclei: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def first_points(self) -> np.ndarray:
        """Where each nucleus starts in `points`, for `reduceat`."""
        return self.rings[self.nuclei[:-1]]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each nucleus's least and greatest (x, y), both (N, 2)."""
        starts = self.first_points
        return np.minimum.reduceat(self.points, starts), np.maximum.reduceat(self.points, starts)

    def select(self, wanted: np.ndarray) -> Outlines:
        """The nuclei at which the bool (N,) `wanted` is set."""
        ring_counts, point_counts = np.diff(self.nuclei), np.diff(self.rings)
        wanted_rings = np.repeat(wanted, ring_counts)
        return Outlines(
            self.points[np.repeat(wanted_rings, point_counts)],
            np.append(0, np.cumsum(point_counts[wanted_rings])),
            np.append(0, np.cumsum(ring_counts[wanted])),
            self.labels[wanted],
        )

    def polygons(self) -> Iterator[list[np.ndarray]]:
        """Each nucleus as its list of rings."""
        rings = [self.points[start:stop] for start, stop in pairwise(self.rings.tolist())]
        return (rings[start:stop] for start, stop in pairwise(self.nuclei.tolist()))


def trace(labels: np.ndarray, origin: tuple[int, int] = (0, 0)) -> Outlines:
    """Outline an (H, W) label map whose corner is at `origin`. Each label must be 4-connected.

    Every polygon is valid, covers exactly its label's pixels, and has integer coordinates, which
    no rounding changes.
    """
    label, x, y, east, south, convex = _corners(labels)
    # Along a line of the pixel grid, a label's corners alternate between the two ends of an edge.
    side = np.int64(max(labels.shape) + 1)
    across = np.argsort(((label * side + y) * side + x) * 2 + east)
    down = np.argsort(((label * side + x) * side + y) * 2 + south)
    leaves_across = (east == south) == convex
    following = np.where(leaves_across, _partners(across), _partners(down))

    # A label's topmost corner comes first, and lies on its shell.
    order, rings = _walk_rings(following, across[(east & south)[across]])
    ring_starts = rings[:-1]
    first_corners = order[ring_starts]
    traced, shells = np.unique(label[first_corners], return_index=True)
    points = np.column_stack((x[order] + origin[0], y[order] + origin[1])).astype(np.int32)
    return Outlines(points, rings, np.append(shells, len(rings) - 1), traced)


def _walk_rings(following: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cycles of `following`, each from its earliest of `entries` round to it, and bounds."""
    count = len(following)
    if not count:
        return np.zeros(0, np.intp), np.zeros(1, np.intp)

    def graph(targets: np.ndarray) -> csr_array:
        return csr_array((np.ones(count), targets, np.arange(count + 1)), shape=(count, count))

    _, ring = csgraph.connected_components(graph(following), connection="strong")
    _, earliest = np.unique(ring[entries], return_index=True)
    firsts = entries[np.sort(earliest)]
    # With each ring's end joined to the next one's start, a single search walks them all.
    next_ring = np.arange(count)
    next_ring[firsts] = np.roll(firsts, -1)
    path = csgraph.breadth_first_order(graph(next_ring[following]), firsts[0])[0]
    ends = np.cumsum(np.bincount(ring)[ring[firsts]])
    return np.insert(path, ends, firsts), np.append(0, ends + np.arange(1, len(ends) + 1))


def _corners(labels: np.ndarray) -> list[np.ndarray]:
    """For each turn of an outline: its label, x, y, which way its two edges run, and if convex.

    Where a label meets itself diagonally, the outline turns around the two other pixels. Each
    ring then borders one connected piece of the outside, and so never touches itself.
    """
    padded = np.pad(labels, 1)
    flat, width = padded.ravel(), padded.shape[1]
    changes_across, changes_down = flat[1:] != flat[:-1], flat[width:] != flat[:-width]
    turns = np.flatnonzero(
        (changes_across[:-width] | changes_across[width:]) & (changes_down[:-1] | changes_down[1:])
    )
    around = flat[turns + np.array([[0], [1], [width], [width + 1]])]

    # Row q of `around` is the pixel east of the turn if q & 1, and south of it if q & 2.
    beside, above_or_below, opposite = around[[1, 0, 3, 2]], around[[2, 3, 0, 1]], around[::-1]
    convex = (around != beside) & (around != above_or_below) & (around != opposite) & (around > 0)
    concave = (beside == above_or_below) & (beside != around) & (beside > 0)
    found = np.stack((concave, convex))
    is_convex, quadrant, turn = np.unravel_index(np.flatnonzero(found), found.shape)
    label = np.where(is_convex, around[quadrant, turn], beside[quadrant, turn])
    y, x = np.divmod(turns[turn], width)
    return [label, x, y, quadrant & 1 > 0, quadrant & 2 > 0, is_convex > 0]


def _partners(order: np.ndarray) -> np.ndarray:
    """For each index, the one that it is paired with when `order` is read in twos."""
    partners = np.empty_like(order)
    partners[order[0::2]], partners[order[1::2]] = order[1::2], order[0::2]
    return partners
