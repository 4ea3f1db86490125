"""How wide the nuclei of some fields are in their own pixels, whatever size those are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nuseg.data.histology import USUAL_MPP
from nuseg.data.pixels.images import rescale
from nuseg.heads.sizes import typical_width
from nuseg.models.model import Model

# A model merges nuclei that are far too small for it. Enlarged, this many times as many show,
# and they are under this many pixels across.
MERGED_COUNT_RATIO, MERGED_WIDTH = 2.5, 9


@dataclass(frozen=True)
class Widths:
    """The nuclei that a model finds: how many, their typical width, and its mean confidence."""

    count: int = 0
    pixels: float = 0.0
    confidence: float = 0.0


def glance(
    model: Model, fields: Iterable[np.ndarray], enough: int
) -> tuple[Widths, list[np.ndarray]]:
    """Look at `fields` as a 40x scan until `enough` nuclei are found, and give those looked at."""
    seen, found = [], []
    for field in fields:
        seen.append(field)
        found.append(_nuclei(model, field, 1))
        if sum(len(areas) for areas, _ in found) >= enough:
            break
    return _pooled(found), seen


def measure_closely(model: Model, fields: Sequence[np.ndarray], glanced: Widths) -> Widths:
    """Look at the fields enlarged too.

    A model sees nuclei as nearer to its own size than they are, so the width is a mean of two.
    """
    smaller, larger = glanced, _pooled([_nuclei(model, field, 2) for field in fields])
    if larger.count > MERGED_COUNT_RATIO * smaller.count and larger.pixels < MERGED_WIDTH:
        smaller, larger = larger, _pooled([_nuclei(model, field, 4) for field in fields[:2]])
    widths = [found.pixels for found in (smaller, larger) if found.count]
    # What shows only when enlarged may be the grain of the tissue, so the smaller count stands.
    return Widths(smaller.count, float(np.mean(widths)) if widths else 0.0, smaller.confidence)


def crispness(fields: Sequence[np.ndarray]) -> float:
    """The contrast of details a pixel or two wide, against that of details twice as wide."""
    fine = coarse = 0.0
    for field in fields:
        green = field[..., 1].astype(np.float32)
        first, second, third = (cv2.GaussianBlur(green, (0, 0), blur) for blur in (0.7, 1.4, 2.8))
        fine += float(np.abs(first - second).sum())
        coarse += float(np.abs(second - third).sum())
    return fine / coarse if coarse else 0.0


def _nuclei(model: Model, field: np.ndarray, enlargement: int) -> tuple[np.ndarray, np.ndarray]:
    """Each nucleus's area in the field's own pixels, and its confidence."""
    mpp = model.mpp or USUAL_MPP
    factor = enlargement * USUAL_MPP / mpp
    maps = model.maps(rescale(field, factor)[None])[0]
    labels = model.head.decode(maps, mpp)
    return np.bincount(labels.ravel())[1:] / factor**2, model.head.confidence(maps, labels)[1:]


def _pooled(found: Sequence[tuple[np.ndarray, np.ndarray]]) -> Widths:
    if not any(len(areas) for areas, _ in found):
        return Widths()
    areas, confidences = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return Widths(len(areas), typical_width(areas), float(np.average(confidences, weights=areas)))
