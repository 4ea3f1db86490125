"""How well one image's nuclei match the truth, wherever the truth is labelled."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from nuseg.data.labels.numbering import runs_of
from nuseg.errors import NusegError
from nuseg.scoring.distances import border_of, hausdorff

METRICS = (
    *("iou", "dice", "hd", "hd95"),
    *("aji", "pq", "precision", "recall", "f1", "nuclei", "true_nuclei"),
)


@dataclass(frozen=True)
class Block:
    """Three (h, w) arrays, whose `inner` part is scored. It starts at `corner`, (row, column).

    Around that lies a pixel of the neighbouring blocks, by which a border is told from a seam.
    """

    foreground: np.ndarray
    instances: np.ndarray
    truth: np.ndarray
    corner: tuple[int, int] = (0, 0)
    inner: tuple[slice, slice] = (slice(None), slice(None))


def score_image(
    foreground: np.ndarray, instances: np.ndarray, truth: np.ndarray
) -> dict[str, float]:
    """Each of METRICS, from three (H, W) arrays.

    Overlap and distances (in pixels) judge `foreground`, and the rest judge `instances`. Two empty
    masks agree perfectly; one empty mask has no overlap, and the image's diagonal as its distance.

    Pixels where `truth` is UNLABELLED count for nothing. Nor does a predicted nucleus that lies
    mostly on them and matches no true one, as in panoptic quality (Kirillov et al., 2019).
    """
    _require_same_shape(foreground, truth)
    _require_same_shape(instances, truth)
    return score_blocks(lambda: [Block(foreground, instances, truth)], truth.shape)


def score_blocks(blocks: Callable[[], Iterable[Block]], shape: tuple[int, ...]) -> dict[str, float]:
    """`score_image` of an image of `shape` that comes in parts, which are gone through twice."""
    pairs = _overlaps(blocks())
    shared = found_area = true_area = 0
    found_borders, true_borders = [], []
    for block in blocks():
        found, wanted = block.foreground != 0, block.truth > 0
        if block.truth.min() < 0:
            found &= block.truth >= 0
        if pairs.left_out.size:
            found &= ~np.isin(block.instances, pairs.left_out)
        shared += int(np.count_nonzero((found & wanted)[block.inner]))
        found_area += int(np.count_nonzero(found[block.inner]))
        true_area += int(np.count_nonzero(wanted[block.inner]))
        found_borders.append(border_of(found, block.inner, block.corner))
        true_borders.append(border_of(wanted, block.inner, block.corner))

    both = found_area + true_area
    if found_area and true_area:
        distances = hausdorff(found_borders, true_borders)
    else:
        distances = (math.hypot(*shape) if both else 0.0,) * 2
    overlap = (shared / (both - shared), 2 * shared / both) if both else (1.0, 1.0)
    return dict(zip(METRICS, overlap + distances, strict=False)) | _instance_scores(pairs)


def iou(foreground: np.ndarray, truth_foreground: np.ndarray) -> float:
    """Intersection over union of two (H, W) masks; 1 if both are empty."""
    _require_same_shape(foreground, truth_foreground)
    union = np.count_nonzero(np.logical_or(foreground, truth_foreground))
    shared = np.count_nonzero(np.logical_and(foreground, truth_foreground))
    return float(shared / union) if union else 1.0


def score_instances(instances: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Those of METRICS that judge single nuclei, of two (H, W) label maps, whatever their ids."""
    _require_same_shape(instances, truth)
    return _instance_scores(_overlaps([Block(instances, instances, truth)]))


@dataclass(frozen=True)
class _Overlaps:
    """Every nucleus's labelled area, then one entry for each pair of nuclei that share a pixel.

    `left_out` has the ids of the predicted nuclei that do not count.
    """

    predicted_areas: np.ndarray
    true_areas: np.ndarray
    predicted: np.ndarray
    true: np.ndarray
    intersection: np.ndarray
    union: np.ndarray
    left_out: np.ndarray


def _overlaps(blocks: Iterable[Block]) -> _Overlaps:
    table = _merged(np.hstack([np.empty((4, 0), np.int64), *map(_pixel_counts, blocks)]))
    everyone = _pairs_in(table, np.empty(0, np.int64))
    predicted, true, _, pixels = table
    ids, index = _in_reading_order(predicted, table[2])
    found = predicted > 0
    unlabelled = np.bincount(index[found], (pixels * (true < 0))[found], len(ids))
    outside = unlabelled > everyone.predicted_areas
    outside[everyone.predicted[_matched(everyone)]] = False
    return _pairs_in(table, ids[outside]) if outside.any() else everyone


def _pixel_counts(block: Block) -> np.ndarray:
    """int64 (4, n): a predicted id, a true id, the first pixel that has both, and how many do."""
    instances, truth = block.instances[block.inner], block.truth[block.inner]
    starts, lengths = runs_of(instances, truth)
    row, column = np.divmod(starts, truth.shape[1])
    place = (row + block.corner[0] << 32) + column + block.corner[1]
    runs = np.stack([instances[row, column], truth[row, column], place, lengths], dtype=np.int64)
    return _merged(runs[:, (runs[0] > 0) | (runs[1] > 0)])


def _merged(table: np.ndarray) -> np.ndarray:
    """One column for each pair of ids."""
    if not table.size:
        return table
    table = table[:, np.lexsort(table[:2])]
    first = np.flatnonzero(np.append(True, np.diff(table[:2]).any(axis=0)))
    places, pixels = np.minimum.reduceat(table[2], first), np.add.reduceat(table[3], first)
    return np.vstack([table[:2, first], places, pixels])


def _pairs_in(table: np.ndarray, left_out: np.ndarray) -> _Overlaps:
    predicted, true, places, pixels = table
    predicted = np.where(np.isin(predicted, left_out), 0, predicted)
    found, wanted = predicted > 0, true > 0
    pixels = pixels * (true >= 0)
    predicted, true = (_in_reading_order(ids, places)[1] for ids in (predicted, true))
    predicted_areas = np.bincount(predicted[found], pixels[found])
    true_areas = np.bincount(true[wanted], pixels[wanted])
    predicted, true, shared = (column[found & wanted] for column in (predicted, true, pixels))
    union = true_areas[true] + predicted_areas[predicted] - shared
    return _Overlaps(predicted_areas, true_areas, predicted, true, shared, union, left_out)


def _in_reading_order(ids: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive ids by first pixel, so that no tie depends on them, and where each id is."""
    order = np.argsort(np.where(ids > 0, places, np.iinfo(np.int64).max))
    distinct, first, index = np.unique(ids[order], return_index=True, return_inverse=True)
    by_first = np.argsort(first)
    return distinct[by_first][: np.sum(distinct > 0)], np.argsort(by_first)[index][order.argsort()]


def _instance_scores(pairs: _Overlaps) -> dict[str, float]:
    found, wanted = len(pairs.predicted_areas), len(pairs.true_areas)
    counts = {"nuclei": found, "true_nuclei": wanted}
    if not (found or wanted):
        return dict.fromkeys(("aji", "pq", "precision", "recall", "f1"), 1.0) | counts
    matched = _matched(pairs)
    matches = int(np.count_nonzero(matched))
    # TP + FP/2 + FN/2 is the mean of both counts.
    mean_count = (found + wanted) / 2
    return {
        "aji": _aggregated_jaccard(pairs),
        "pq": float((pairs.intersection / pairs.union)[matched].sum() / mean_count),
        "precision": matches / max(found, 1),
        "recall": matches / max(wanted, 1),
        "f1": matches / mean_count,
    } | counts


def _matched(pairs: _Overlaps) -> np.ndarray:
    """The pairs with an IoU above 0.5, of which no nucleus can be in two."""
    return 2 * pairs.intersection > pairs.union


def _aggregated_jaccard(pairs: _Overlaps) -> float:
    """Kumar et al. 2017: each true nucleus takes the prediction of highest IoU, used or not."""
    ranked = np.lexsort((pairs.predicted, -pairs.intersection / pairs.union, pairs.true))
    best = ranked[np.unique(pairs.true[ranked], return_index=True)[1]]
    missed = np.delete(pairs.true_areas, pairs.true[best]).sum()
    unused = np.delete(pairs.predicted_areas, pairs.predicted[best]).sum()
    return float(pairs.intersection[best].sum() / (pairs.union[best].sum() + missed + unused))


def _require_same_shape(predicted: np.ndarray, truth: np.ndarray) -> None:
    if predicted.shape != truth.shape or truth.ndim != 2:
        raise NusegError(
            f"Cannot score a mask of shape {predicted.shape} against one of shape {truth.shape}. "
            "Both must be (height, width) of the same image."
        )
