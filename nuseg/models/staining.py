"""The range of stains that a model has seen, to tell a user when tissue lies outside it."""

from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel, ConfigDict

from nuseg.data.histology import GLASS_DENSITY

FEWEST_TISSUE_PIXELS = 200
# How far past the training images each of `_stain`'s values may lie. Jitter covers about as much.
TOLERANCE = np.array([0.4, 0.05, 0.05])

Triple = tuple[float, float, float]


class StainRange(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    least: Triple
    most: Triple

    def excludes(self, pixels: np.ndarray) -> bool:
        stain = _stain(pixels)
        if stain is None:
            return False
        return bool(((stain + TOLERANCE < self.least) | (stain - TOLERANCE > self.most)).any())


def stain_range(images: Iterable[np.ndarray], known: StainRange | None = None) -> StainRange | None:
    """The range of `images`, together with any that is `known` already."""
    stains = [stain for image in images if (stain := _stain(image)) is not None]
    stains += [np.array(known.least), np.array(known.most)] if known else []
    if not stains:
        return None
    least, most = (extreme(stains, axis=0).round(3).tolist() for extreme in (np.min, np.max))
    return StainRange(least=least, most=most)


def _stain(pixels: np.ndarray) -> np.ndarray | None:
    """Of the tissue's darkest tenth: the logarithm of its density, and red's and blue's shares."""
    spacing = max(1, round(np.sqrt(pixels[..., 0].size) / 128))
    density = -np.log((pixels[::spacing, ::spacing].reshape(-1, 3) + np.float32(1)) / 256)
    amount = density.mean(axis=1)
    tissue = amount[amount > GLASS_DENSITY]
    if len(tissue) < FEWEST_TISSUE_PIXELS:
        return None
    darkest = density[amount >= np.quantile(tissue, 0.9)].mean(axis=0, dtype=float)
    return np.array([np.log(darkest.sum()), *darkest[::2] / darkest.sum()])
