"""One number for the size of many nuclei."""

import numpy as np


def typical_width(areas: np.ndarray) -> float:
    """The diameter of a disc as large as the nucleus that the median pixel lies in.

    Specks and fragments, which move the median nucleus, hardly move this.
    """
    return float(2 * np.sqrt(np.quantile(areas, 0.5, weights=areas, method="inverted_cdf") / np.pi))
