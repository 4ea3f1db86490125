"""From offsets to nuclei: pixels that arrive at one place belong together.

Every operation looks at a bounded neighbourhood and is exact in integers, so a tile gives the
same nuclei as the whole image away from the tile's edge.
"""

import cv2
import numpy as np

from nuseg.heads.head import mean_probability
from nuseg.heads.watershed import components, without_holes

# Each doubles the number of times that a pixel has followed the offsets.
DOUBLINGS = 2
# A meeting place is where this much of a nucleus arrives within 3 x 3 pixels.
LEAST_ARRIVALS_UM2 = 1.25
# The smallest nucleus that the network is certain of. The less certain, the larger it must be.
LEAST_EVIDENCE_UM2 = 2.2
# The same for pixels that reach no meeting place, so that poor offsets lose no whole nucleus.
LEAST_STRAY_EVIDENCE_UM2 = 6.0


def gather_nuclei(maps: np.ndarray, mpp: float) -> np.ndarray:
    """int32 nuclei (H, W) from int8 (3, H, W): a logit, and the way down and across in pixels."""
    from skimage.measure import label as connected_pieces

    mask = without_holes(maps[0] > 0, mpp)
    pixels, labels = np.flatnonzero(mask), np.zeros(mask.shape, np.int32)
    if not len(pixels):
        return labels
    arrivals = _followed(pixels, maps)
    counts = np.bincount(arrivals, minlength=mask.size).reshape(mask.shape).astype(np.uint16)
    crowd = cv2.boxFilter(counts, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    count, places = components(crowd >= LEAST_ARRIVALS_UM2 / mpp**2)
    place = places.take(arrivals)
    labels.ravel()[pixels] = np.where(place > 0, place, count)

    piece = connected_pieces(labels, connectivity=1).take(pixels)
    sureness = 2 * mean_probability(maps[0].take(pixels), piece) - 1
    is_stray = np.bincount(piece, place == 0) > 0
    least = np.where(is_stray, LEAST_STRAY_EVIDENCE_UM2, LEAST_EVIDENCE_UM2)
    kept = np.bincount(piece) * mpp**2 * sureness >= least
    kept[0] = False
    labels.ravel()[pixels] = (np.cumsum(kept) * kept)[piece]
    return labels


def _followed(pixels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Where each of `pixels`, as flat indices, ends up. One that reaches background stays there."""
    _, height, width = maps.shape
    rows, columns = np.divmod(pixels, width)
    rows = (rows + maps[1].take(pixels)).clip(0, height - 1)
    arrivals = rows * width + (columns + maps[2].take(pixels)).clip(0, width - 1)
    following = np.arange(height * width)
    for _ in range(DOUBLINGS):
        following[pixels] = arrivals
        arrivals = following.take(arrivals)
    return arrivals
