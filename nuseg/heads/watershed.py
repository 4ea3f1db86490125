"""From a foreground to single nuclei, for networks that do not tell them apart.

Every operation looks at a bounded neighbourhood and is exact in integers, so a tile gives the
same nuclei as the whole image away from the tile's edge.
"""

import cv2
import numpy as np

from nuseg.data.histology import USUAL_MPP

SMALLEST_NUCLEUS_UM2 = 4.0
# Smaller than a lymphocyte, and more often a stain or a fibre if the network gave it no core.
SMALLEST_WITHOUT_CORE_UM2 = 12.0
LARGEST_HOLE_UM2 = 8.0
# A marker is whatever lies within PEAK_DEPTH_UM of the deepest point within PEAK_REACH_UM.
PEAK_REACH_UM = 2.25
PEAK_DEPTH_UM = 0.3
SMOOTHING_UM = 0.5
# Depth is kept in a byte, so it saturates at 16 µm, twice a large nucleus's radius.
DEPTH_STEPS_PER_UM = 16


def split_nuclei(
    foreground: np.ndarray, cores: np.ndarray | None = None, mpp: float = USUAL_MPP
) -> np.ndarray:
    """Number the nuclei of a bool (H, W) mask from 1, as int32 (H, W).

    Touching nuclei are split by a watershed from the peaks of the distance to the background. If
    `cores` are given, the distance to their edge is added, so a gap between them or just a waist
    in one parts two nuclei. Each nucleus is one 4-connected region. Small holes are filled, and
    specks dropped: larger ones too, if there are `cores` and they hold none.
    """
    pixel_area = mpp * mpp
    mask = without_holes(foreground, mpp)
    if not mask.any():
        return np.zeros(mask.shape, np.int32)
    depth = _depth(mask, mpp)
    if cores is not None:
        cores = without_holes(cores, mpp) & mask
        depth = cv2.add(depth, _depth(cores, mpp))
    # Not only in cores: a model that finds too few of them would leave whole clumps unsplit.
    seeds = _peaks(depth, PEAK_DEPTH_UM * (1 if cores is None else 2), mpp) & mask

    # A border of background lets the flood look at neighbours without checking bounds.
    mask, seeds, depth = (np.pad(plane, 1) for plane in (mask, seeds, depth))
    clump_count, labels = components(mask)
    _, markers = components(seeds)
    flat = labels.ravel()
    pixels = np.flatnonzero(mask)
    clump, marker = flat[pixels], markers.ravel()[pixels]

    clump_of_marker = np.zeros(marker.max() + 1, np.int32)
    clump_of_marker[marker] = clump
    clump_of_marker[0] = 0
    shared = (np.bincount(clump_of_marker, minlength=clump_count) > 1)[clump]
    flat[pixels[shared]] = np.where(marker[shared] > 0, marker[shared] + clump_count, 0)
    _flood(labels, depth, pixels[shared & (marker == 0)])

    nucleus = flat[pixels]
    areas = np.bincount(nucleus) * pixel_area
    kept = areas >= SMALLEST_NUCLEUS_UM2
    if cores is not None:
        has_core = np.bincount(labels[1:-1, 1:-1][cores], minlength=len(areas)) > 0
        kept &= has_core | (areas >= SMALLEST_WITHOUT_CORE_UM2)
    flat[pixels] = (np.cumsum(kept) * kept)[nucleus]
    return np.ascontiguousarray(labels[1:-1, 1:-1])


def components(mask: np.ndarray) -> tuple[int, np.ndarray]:
    return cv2.connectedComponents(mask.view(np.uint8), connectivity=4, ltype=cv2.CV_32S)


def without_holes(foreground: np.ndarray, mpp: float) -> np.ndarray:
    largest = LARGEST_HOLE_UM2 / (mpp * mpp)
    # The border joins whatever background touches the edge, which is therefore never a hole.
    background = np.pad(np.logical_not(foreground), 1, constant_values=True)
    _, regions = components(background)
    enclosed = np.flatnonzero(regions > 1)
    region = regions.ravel()[enclosed]
    is_small = np.bincount(region)[region] <= largest
    holes = enclosed[is_small]
    background.ravel()[holes] = False
    return ~background[1:-1, 1:-1]


def _depth(mask: np.ndarray, mpp: float) -> np.ndarray:
    """Smoothed distance to the background, uint8 (H, W)."""
    distance = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    np.minimum(distance, 255 / DEPTH_STEPS_PER_UM / mpp, out=distance)
    depth = cv2.convertScaleAbs(distance, alpha=mpp * DEPTH_STEPS_PER_UM)
    return cv2.GaussianBlur(depth, (0, 0), SMOOTHING_UM / mpp)


def _peaks(depth: np.ndarray, tolerance_um: float, mpp: float) -> np.ndarray:
    window = 2 * max(1, round(PEAK_REACH_UM / mpp)) + 1
    deepest = cv2.dilate(depth, np.ones((window, window), np.uint8))
    peaks = (deepest - depth <= round(tolerance_um * DEPTH_STEPS_PER_UM)) & (depth > 0)
    # Widened, or a diagonal ridge would be a row of separate markers.
    return cv2.dilate(peaks.view(np.uint8), np.ones((2, 2), np.uint8)).view(bool)


def _flood(labels: np.ndarray, depth: np.ndarray, unclaimed: np.ndarray) -> None:
    """Grow `labels` over the flat indices `unclaimed`, deepest first.

    Library watersheds settle ties by a queue over the whole image, which makes a border depend on
    where the tile began. Here only a pixel's own neighbours decide.
    """
    flat, width = labels.ravel(), labels.shape[1]
    levels = depth.ravel()[unclaimed] // (DEPTH_STEPS_PER_UM // 4)
    waiting = np.zeros(flat.size, bool)
    steps = (-width, -1, 1, width)
    for level in np.flatnonzero(np.bincount(levels))[::-1]:
        front = unclaimed[levels == level]
        while front.size:
            claim = np.zeros(front.size, np.int32)
            for step in steps:
                claim = np.where(claim > 0, claim, flat.take(front + step))
            flat[front] = claim
            waiting[front] = claim == 0
            claimed, reached = front[claim > 0], []
            for step in steps:
                neighbours = claimed + step
                reached.append(neighbours[waiting.take(neighbours)])
                waiting[reached[-1]] = False
            front = np.concatenate(reached)
