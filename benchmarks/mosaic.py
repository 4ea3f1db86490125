"""Pyramidal slides of any size, laid from MoNuSeg's images on glass."""

import math
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from nuseg.data.pixels.images import read_image
from nuseg.data.sets.opening import open_dataset

MPP = 0.25
PATCH = 1024
TILE = 256
GLASS = -1


def write_mosaic(path: Path, side: int, tissue: int) -> Path:
    """A slide of `side` by `side` patches, of which `tissue` in the middle are not glass.

    `side` is a multiple of 4. Equal tiles are encoded once, so a gigapixel takes seconds.
    """
    images = [sample.image for sample in open_dataset("monuseg").samples]
    layout = np.full((side, side), GLASS)
    width = math.ceil(math.sqrt(tissue)) or 1
    rows, columns = np.add(np.divmod(np.arange(tissue), width), (side - width) // 2)
    layout[rows, columns] = np.arange(tissue) * 7 % len(images)

    @cache
    def patch(index: int, shrink: int) -> np.ndarray:
        if index == GLASS:
            return np.full((PATCH // shrink, PATCH // shrink, 3), 242, np.uint8)
        image = read_image(images[index])
        padding = [(0, PATCH - length) for length in image.shape[:2]]
        whole = np.pad(image, [*padding, (0, 0)], "reflect")
        return cv2.resize(whole, (PATCH // shrink,) * 2, interpolation=cv2.INTER_AREA)

    @cache
    def encoded(indices: tuple[tuple[int, ...], ...], shrink: int, top: int, left: int) -> bytes:
        pixels = np.vstack([np.hstack([patch(i, shrink) for i in row]) for row in indices])
        tile = np.ascontiguousarray(pixels[top : top + TILE, left : left + TILE])
        return bytes(imagecodecs.jpeg8_encode(tile, 85, subsampling="420"))

    def tile(shrink: int, y: int, x: int) -> bytes:
        (row, top), (column, left) = divmod(y, PATCH // shrink), divmod(x, PATCH // shrink)
        span = max(1, TILE * shrink // PATCH)
        indices = layout[row : row + span, column : column + span].tolist()
        return encoded(tuple(map(tuple, indices)), shrink, top, left)

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in 1, 4, 16:
            length = side * PATCH // shrink
            tiff.write(
                (tile(shrink, y, x) for y, x in product(range(0, length, TILE), repeat=2)),
                shape=(length, length, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(shrink > 1),
                resolution=(1e4 / MPP / shrink,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
    return path
