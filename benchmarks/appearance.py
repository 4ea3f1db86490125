"""What images, and altered copies of them, are recognised as.

python benchmarks/appearance.py IMAGE...
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from nuseg.data.pixels.appearance import Appearance, appearance_of
from nuseg.data.pixels.slides import Picture
from nuseg.data.pixels.tissue import open_raster

# Optical densities in red, green and blue, from Ruifrok and Johnston.
HAEMATOXYLIN, DAB = (0.65, 0.70, 0.29), (0.27, 0.57, 0.78)
LEVELS = np.arange(256) / 255


def copies(image: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    yield "whole", image
    for side in 64, 128, 256:
        top, left = (rng.integers(max(0, length - side) + 1) for length in image.shape[:2])
        crop = image[top : top + side, left : left + side]
        yield f"crop of {side}", crop
    for name, curve in ("pale", LEVELS**0.5), ("dark", LEVELS * 0.6), ("dense", LEVELS**1.6):
        yield name, np.rint(255 * curve).astype(np.uint8)[crop]
    yield "in a black surround", np.pad(crop, ((200, 0), (0, 200), (0, 0)))
    yield "swapped", image[..., ::-1]
    yield "grey", cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, axis=2)
    yield "blue only", crop * np.array([0, 0, 1], np.uint8)
    yield "green only", crop * np.array([0, 1, 0], np.uint8)
    yield "restained with DAB", restained(crop, rng)


def restained(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What absorbs red as haematoxylin, and in random patches the darkest of it as DAB."""
    red = image[..., 0] + 1.0
    density = np.log(np.percentile(red, 99) / red).clip(0)
    density /= np.percentile(density, 99) + 1e-3
    patches = cv2.resize(rng.random((8, 8)), red.shape[::-1]) < rng.uniform(0.3, 0.9)
    brown = patches * (density > 0.5) * density * rng.uniform(1, 2.5)
    blue = density * rng.uniform(0.5, 1.1) * np.where(brown, 0.3, 1)
    return (245 * np.exp(-blue[..., None] * HAEMATOXYLIN - brown[..., None] * DAB)).astype(np.uint8)


def main(paths: list[Path]) -> None:
    rng = np.random.default_rng(2)
    counts: dict[str, Counter[Appearance]] = defaultdict(Counter)
    for path in paths:
        with open_raster(path) as raster:
            image = raster.thumbnail(4096)
        for name, copy in copies(image, rng):
            counts[name][appearance_of(Picture(copy))] += 1
    print(f"| Copy | {' | '.join(Appearance)} |")
    for name, found in counts.items():
        print(f"| {name} | {' | '.join(str(found[kind]) for kind in Appearance)} |")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
