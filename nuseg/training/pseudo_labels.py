"""The part of the target that a method labels for itself."""

from collections.abc import Sequence

import numpy as np

from nuseg.training.domain import Tile

# Labelling costs several passes, and a short training sees no more of the target than this.
WINDOW_SIDE, MOST_WINDOWS = 256, 64


def windows_to_label(target: Sequence[Tile], crop: int, seed: int) -> list[Tile]:
    """Windows of an even grid, taken from each image in turn, with no nucleus marked yet."""
    random, side = np.random.default_rng([seed, 3]), max(WINDOW_SIDE, crop)
    ranked = []
    for tile in target:
        tops, lefts = (
            np.linspace(0, max(0, length - side), max(1, round(length / side)), dtype=int)
            for length in tile.image.shape[:2]
        )
        corners = random.permutation([(top, left) for top in tops for left in lefts])
        for turn, (top, left) in enumerate(corners[:MOST_WINDOWS]):
            ranked.append(
                (turn + random.random(), tile.image[top : top + side, left : left + side])
            )
    ranked.sort(key=lambda entry: entry[0])
    return [Tile(image, np.zeros(image.shape[:2], np.int32)) for _, image in ranked[:MOST_WINDOWS]]
