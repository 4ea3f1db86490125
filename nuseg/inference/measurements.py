"""Position, size, shape and stain of each nucleus."""

import cv2
import numpy as np

from nuseg.data.histology import STAINS
from nuseg.inference.outlines import Outlines

_UNMIXING = np.linalg.pinv([np.divide(stain, np.linalg.norm(stain)) for stain in STAINS[:2]])
_OPTICAL_DENSITY = -np.log10(np.maximum(np.arange(256), 1) / 255)


def columns(mpp: float | None) -> dict[str, int]:
    """The names of `measure`'s columns and the decimals of each. Without `mpp`, sizes are in px."""
    unit = "px" if mpp is None else "um"
    sizes = [f"area_{unit}2", f"perimeter_{unit}", f"major_axis_{unit}", f"minor_axis_{unit}"]
    ratios = ["eccentricity", "circularity", "hematoxylin", "eosin", "confidence"]
    return dict.fromkeys(["x_px", "y_px", *sizes], 2) | dict.fromkeys(ratios, 3)


def measure(
    outlines: Outlines, stains: np.ndarray, confidence: np.ndarray, mpp: float | None
) -> np.ndarray:
    """(N, len(columns)), from the outlines, their (N, 2) `mean_stains` and (N,) confidences."""
    starts = outlines.first_points
    # Sums are taken from each nucleus's first point, as squares of slide coordinates lose digits.
    anchors = outlines.points[starts]
    point_counts = np.diff(starts, append=len(outlines.points))
    x, y = (outlines.points - np.repeat(anchors, point_counts, axis=0)).T.astype(float, order="C")
    dx, dy = np.diff(x, append=0), np.diff(y, append=0)
    dx[outlines.rings[1:] - 1] = dy[outlines.rings[1:] - 1] = 0

    # Green's theorem, in which only the vertical edges count.
    strip, mid_y = x * dy, y + dy / 2
    area = np.add.reduceat(strip, starts)
    mean_x, mean_y, xx, xy, yy = (
        np.add.reduceat(strip * term, starts) / area
        for term in (x / 2, mid_y, x * x / 3, x * mid_y / 2, mid_y * mid_y + dy * dy / 12)
    )
    xx, xy, yy = xx - mean_x**2, xy - mean_x * mean_y, yy - mean_y**2
    spread = np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * np.sqrt((xx + yy) / 2 + spread), 4 * np.sqrt((xx + yy) / 2 - spread)

    # A staircase is 27% longer than the curve it follows. Crofton's formula counts instead how
    # often the outline crosses rows and columns (its length) and diagonals (twice, less corners).
    length = np.add.reduceat(np.abs(dx + dy), starts)
    corners = point_counts - np.diff(outlines.nuclei)
    perimeter = np.pi / 8 * (length + (2 * length - corners) / np.sqrt(2))

    scale = mpp or 1.0
    table = (
        anchors[:, 0] + mean_x,
        anchors[:, 1] + mean_y,
        area * scale**2,
        perimeter * scale,
        major * scale,
        minor * scale,
        np.sqrt(1 - (minor / major) ** 2),
        np.minimum(1, 4 * np.pi * area / perimeter**2),
        stains,
        confidence,
    )
    return np.column_stack(table)


def mean_stains(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's mean optical density of hematoxylin and eosin in uint8 (H, W, 3) `pixels`."""
    inside = np.flatnonzero(labels > 0)
    label = labels.ravel()[inside].astype(np.intp)
    sums = [
        np.bincount(label, _OPTICAL_DENSITY.take(channel.take(inside).view(np.uint8)))
        for channel in map(np.asarray, cv2.split(pixels))
    ]
    return np.column_stack(sums) / np.maximum(np.bincount(label), 1)[:, None] @ _UNMIXING
