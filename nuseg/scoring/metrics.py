"""How well one image's nuclei match the truth."""

import math
from dataclasses import dataclass

import numpy as np

from nuseg.errors import NusegError

METRICS = (
    "iou",
    "dice",
    "hd",
    "hd95",
    "aji",
    "pq",
    "precision",
    "recall",
    "f1",
    "nuclei",
    "true_nuclei",
)


def score_image(
    foreground: np.ndarray, instances: np.ndarray, truth: np.ndarray
) -> dict[str, float]:
    """Each of METRICS, from three (H, W) arrays.

    Overlap and distances (in pixels) judge `foreground`, AJI and PQ judge `instances`. Two empty
    masks agree perfectly; one empty mask has no overlap, and the image's diagonal as its distance.
    """
    from medpy.metric import binary  # Half a second, as it imports scipy.stats.

    _require_same_shape(instances, truth)
    found, wanted = foreground != 0, truth != 0
    scores = {"iou": iou(found, wanted)}
    if found.any() and wanted.any():
        scores["dice"] = float(binary.dc(found, wanted))
        scores["hd"] = float(binary.hd(found, wanted))
        scores["hd95"] = float(binary.hd95(found, wanted))
    else:
        scores["dice"] = scores["iou"]
        scores["hd"] = scores["hd95"] = (1 - scores["iou"]) * math.hypot(*truth.shape)
    return scores | score_instances(instances, truth)


def iou(foreground: np.ndarray, truth_foreground: np.ndarray) -> float:
    """Intersection over union of two (H, W) masks; 1 if both are empty."""
    from medpy.metric import binary

    _require_same_shape(foreground, truth_foreground)
    if not (foreground.any() or truth_foreground.any()):
        return 1.0
    return float(binary.jc(foreground, truth_foreground))


def score_instances(instances: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Those of METRICS that judge single nuclei, of two (H, W) label maps, whatever their ids."""
    _require_same_shape(instances, truth)
    if not (instances.any() or truth.any()):
        return dict.fromkeys(METRICS[4:-2], 1.0) | {"nuclei": 0, "true_nuclei": 0}
    pairs = _overlaps(instances, truth)
    found, wanted = len(pairs.predicted_areas), len(pairs.true_areas)
    matches = int(np.count_nonzero(2 * pairs.intersection > pairs.union))
    return {
        "aji": _aggregated_jaccard(pairs),
        "pq": _panoptic_quality(pairs),
        "precision": matches / max(found, 1),
        "recall": matches / max(wanted, 1),
        "f1": 2 * matches / (found + wanted),
        "nuclei": found,
        "true_nuclei": wanted,
    }


@dataclass(frozen=True)
class _Overlaps:
    """Every nucleus's area, then one entry for each pair of nuclei that share a pixel."""

    predicted_areas: np.ndarray
    true_areas: np.ndarray
    predicted: np.ndarray
    true: np.ndarray
    intersection: np.ndarray
    union: np.ndarray


def _overlaps(instances: np.ndarray, truth: np.ndarray) -> _Overlaps:
    found, wanted = instances != 0, truth != 0
    predicted, predicted_areas = _in_reading_order(instances[found])
    true, true_areas = _in_reading_order(truth[wanted])
    base = max(1, len(predicted_areas))
    pairs, intersection = np.unique(
        true[found[wanted]] * base + predicted[wanted[found]], return_counts=True
    )
    true, predicted = np.divmod(pairs, base)
    union = true_areas[true] + predicted_areas[predicted] - intersection
    return _Overlaps(predicted_areas, true_areas, predicted, true, intersection, union)


def _in_reading_order(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ids renumbered from 0 by first pixel, so that no tie depends on them, and their areas."""
    _, first, index = np.unique(ids, return_index=True, return_inverse=True)
    renumbered = np.argsort(np.argsort(first))[index]
    return renumbered, np.bincount(renumbered)


def _aggregated_jaccard(pairs: _Overlaps) -> float:
    """Kumar et al. 2017: each true nucleus takes the prediction of highest IoU, used or not."""
    ranked = np.lexsort((pairs.predicted, -pairs.intersection / pairs.union, pairs.true))
    best = ranked[np.unique(pairs.true[ranked], return_index=True)[1]]
    missed = np.delete(pairs.true_areas, pairs.true[best]).sum()
    unused = np.delete(pairs.predicted_areas, pairs.predicted[best]).sum()
    return float(pairs.intersection[best].sum() / (pairs.union[best].sum() + missed + unused))


def _panoptic_quality(pairs: _Overlaps) -> float:
    """Above an IoU of 0.5 matches are unique, and TP + FP/2 + FN/2 is the mean of both counts."""
    matched = 2 * pairs.intersection > pairs.union
    quality = (pairs.intersection[matched] / pairs.union[matched]).sum()
    return float(2 * quality / (len(pairs.predicted_areas) + len(pairs.true_areas)))


def _require_same_shape(predicted: np.ndarray, truth: np.ndarray) -> None:
    if predicted.shape != truth.shape or truth.ndim != 2:
        raise NusegError(
            f"Cannot score a mask of shape {predicted.shape} against one of shape {truth.shape}. "
            "Both must be (height, width) of the same image."
        )
