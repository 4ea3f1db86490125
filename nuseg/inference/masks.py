"""A model's raw masks for a whole image, which is what the benchmark scores."""

from itertools import product

import numpy as np

from nuseg.models.model import Model

# Any image of the public data sets is one block; a larger one would need memory without bound.
BLOCK = 1024


def whole_masks(model: Model, image: np.ndarray) -> np.ndarray:
    """bool (C, H, W) for an RGB image (H, W, 3)."""
    height, width = image.shape[:2]
    margin = -(-model.context // model.stride) * model.stride
    masks = None
    for top, left in product(range(0, height, BLOCK), range(0, width, BLOCK)):
        y, x = min(top, margin), min(left, margin)
        block = image[top - y : top + BLOCK + margin, left - x : left + BLOCK + margin]
        found = model.masks(block[None])[0, :, y : y + BLOCK, x : x + BLOCK]
        if masks is None:
            masks = np.empty((len(found), height, width), bool)
        masks[:, top : top + BLOCK, left : left + BLOCK] = found
    assert masks is not None
    return masks
