"""Fields to show at full resolution, chosen as the nuclei stream past: typical and least sure."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from nuseg.data.pixels.slides import Box, Size
from nuseg.inference.detection import Nuclei
from nuseg.inference.outlines import Outlines

LONGEST_SIDE = 512
MOST_OF_A_KIND = 4
_DRAWN_BY_LOT = 24
# The mean confidence of fewer nuclei is mostly chance.
_FEWEST_TO_JUDGE = 10
# A field keeps this far inside its window, or it would show nuclei that another window outlines.
_INSET_UM = 12.0


@dataclass(frozen=True)
class CloseUp:
    """`count` nuclei are centred in `box`. `outlines` are those of its whole window."""

    box: Box
    count: int
    confidence: float
    outlines: Outlines
    confidences: np.ndarray

    @property
    def density(self) -> float:
        return self.count / ((self.box[2] - self.box[0]) * (self.box[3] - self.box[1]))


class CloseUps:
    """Keeps a bounded number of candidates of a picture of `size` and `mpp`."""

    def __init__(self, size: Size, mpp: float) -> None:
        self._size, self._inset = size, round(_INSET_UM / mpp)
        self._rng = np.random.default_rng(0)
        self._by_lot: list[tuple[float, CloseUp]] = []
        self._least_sure: list[CloseUp] = []
        self._densities: list[tuple[float, int]] = []

    def add(self, nuclei: Nuclei) -> None:
        (x, y), confidences = nuclei.centroids.T, nuclei.confidences
        for (top, bottom), (left, right) in product(*(self._cuts(nuclei.owned, i) for i in (1, 0))):
            own = confidences[(x >= left) & (x < right) & (y >= top) & (y < bottom)]
            if len(own):
                box = left, top, right, bottom
                field = CloseUp(box, len(own), float(own.mean()), nuclei.outlines, confidences)
                self._least_sure.append(field)
                self._densities.append((field.density, field.count))
                # A field's chance grows with its nuclei, so the sample is typical of those.
                self._by_lot.append((self._rng.exponential() / len(own), field))
        self._least_sure.sort(key=lambda field: (field.count < _FEWEST_TO_JUDGE, field.confidence))
        self._by_lot.sort(key=lambda drawn: drawn[0])
        del self._least_sure[MOST_OF_A_KIND:], self._by_lot[_DRAWN_BY_LOT:]

    def least_confident(self) -> list[CloseUp]:
        return self._least_sure[: len(self._by_lot) // 2]

    def typical(self) -> list[CloseUp]:
        """Those whose density is nearest to that around the median nucleus."""
        if not self._densities:
            return []
        densities, counts = np.transpose(self._densities)
        median = np.quantile(densities, 0.5, weights=counts, method="inverted_cdf")
        shown = {field.box for field in self.least_confident()}
        others = [field for _, field in self._by_lot if field.box not in shown]
        return sorted(others, key=lambda field: abs(field.density - median))[:MOST_OF_A_KIND]

    def _cuts(self, owned: Box, axis: int) -> list[tuple[int, int]]:
        start, stop = owned[axis], owned[axis + 2]
        start += self._inset * (start > 0)
        stop -= self._inset * (stop < self._size[axis])
        if stop - start < min(LONGEST_SIDE // 8, self._size[axis]):
            return []
        count = math.ceil((stop - start) / LONGEST_SIDE)
        return list(pairwise(np.linspace(start, stop, count + 1).astype(int).tolist()))
