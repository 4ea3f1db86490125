"""Opening any picture, and sampling tiles of its tissue."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from nuseg.data.pixels.appearance import Appearance, appearance_of
from nuseg.data.pixels.images import image_mpp, is_slide, read_image
from nuseg.data.pixels.slides import Box, Picture, Raster, open_slide
from nuseg.data.samples import Sample
from nuseg.errors import NusegError
from nuseg.support.phrases import some

GLASS_CONTRAST = 12
GLASS_BRIGHTNESS = 220
LEAST_STAINED_SHARE = 0.01


class NoTissueError(NusegError):
    """Every input is blank glass."""


def open_raster(path: Path, mpp: float | None = None) -> Raster:
    """A slide or an image. `mpp` overrides the pixel size in the file."""
    if is_slide(path):
        return open_slide(path, mpp)
    return Picture(read_image(path), mpp or image_mpp(path), str(path))


def sample_tiles(
    samples: Sequence[Sample], mpp: float | None, count: int, size: int, seed: int
) -> list[np.ndarray]:
    """Up to `count` different uint8 (h, w, 3) tiles of tissue at `mpp`, spread over `samples`.

    A tile is `size` pixels a side unless its image is smaller, and there are fewer than `count`
    only if the tissue runs out. One input is open at a time.
    """
    tiles: list[np.ndarray] = []
    taken = dict.fromkeys(np.random.default_rng(seed).permutation(len(samples)).tolist(), 0)
    while taken and len(tiles) < count:
        for done, index in enumerate(turn := list(taken)):
            share = math.ceil((count - len(tiles)) / (len(turn) - done))
            if not share:
                break
            with open_raster(samples[index].image, samples[index].mpp) as raster:
                boxes = tissue_boxes(raster, mpp, size, np.random.default_rng([seed, index]))
                chosen = boxes[taken[index] : taken[index] + share]
                tiles += [raster.region(box, mpp) for box in chosen]
            taken[index] += share
            if taken[index] >= len(boxes):
                del taken[index]
    if count and not tiles:
        raise NoTissueError(
            f"Found only blank glass in {some([str(sample.image) for sample in samples], 3)}. "
            "Give images or slides of stained tissue."
        )
    return tiles


def tissue_boxes(
    raster: Raster, mpp: float | None, side: int, rng: np.random.Generator
) -> list[Box]:
    """The tiles of an even grid that hold at least half as much tissue as its fullest, shuffled."""
    width, height = raster.size_at(mpp)
    across, down = math.ceil(width / side), math.ceil(height / side)
    stained = _stained(raster.thumbnail(min(4096, max(256, 8 * max(across, down)))))
    shares = cv2.resize(stained.astype(np.float32), (across, down), interpolation=cv2.INTER_AREA)
    full = np.argwhere(shares >= max(shares.max() / 2, LEAST_STAINED_SHARE))
    lefts = np.linspace(0, max(0, width - side), across).astype(int).tolist()
    tops = np.linspace(0, max(0, height - side), down).astype(int).tolist()
    corners = [(lefts[column], tops[row]) for row, column in rng.permutation(full).tolist()]
    return [(x, y, min(x + side, width), min(y + side, height)) for x, y in corners]


def _stained(pixels: np.ndarray) -> np.ndarray:
    """bool (h, w): darker than glass, and neither black, nor green or blue ink, nor even grey.

    In fluorescence it is what glows.
    """
    if appearance_of(Picture(pixels)) == Appearance.FLUORESCENCE:
        brightness = pixels.max(axis=2)
        return brightness > np.percentile(brightness, 25) + GLASS_CONTRAST / 2
    red, green, blue = cv2.split(pixels)
    not_ink = (cv2.subtract(green, np.minimum(red, blue)) < 25) & (np.maximum(red, blue) > 50)
    coloured = cv2.absdiff(np.maximum(red, blue), green) > 10
    textured = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 6
    return (green < GLASS_BRIGHTNESS) & not_ink & (coloured | textured)
