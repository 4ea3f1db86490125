"""From a user's data set to training tiles at the model's pixel size."""

import logging
from collections.abc import Iterator
from statistics import median

import numpy as np

from nuseg.data.images import is_slide, read_image, rescale
from nuseg.data.labelled_slides import labelled_slide_tiles
from nuseg.data.labels import read_labels
from nuseg.data.samples import DataSet, Sample
from nuseg.data.tissue import open_raster, sample_tiles
from nuseg.errors import NusegError
from nuseg.training.domain import Tile

log = logging.getLogger(__name__)

# Within this share of the model's pixel size, resampling would only blur.
MPP_TOLERANCE = 0.05
MOST_LABELLED_PIXELS = 10**9
# One tile per unlabelled input, within these bounds.
FEWEST_TILES, MOST_TILES = 200, 1000
TILE_SIDE = 384


def pixel_size(dataset: DataSet) -> float | None:
    """The median of the pixel sizes that the data set states."""
    stated = [mpp for sample in dataset.samples if (mpp := _mpp(sample))]
    return median(stated) if stated else None


def labelled_tiles(dataset: DataSet, mpp: float | None) -> list[Tile]:
    """Every image that has a mask, and the outlined parts of slides."""
    tiles, pixels = [], 0
    for sample in dataset.samples:
        for image, labels in _labelled_parts(sample, mpp):
            tiles.append(Tile(image, labels))
            pixels += labels.size
            if pixels > MOST_LABELLED_PIXELS:
                raise NusegError(
                    f"'{dataset.name}' has over {MOST_LABELLED_PIXELS:,} labelled pixels at the "
                    "model's pixel size, far more than training looks at. Use a part of them."
                )
    return tiles


def unlabelled_tiles(dataset: DataSet, mpp: float | None, crop: int, seed: int) -> list[Tile]:
    """A bounded sample of the tissue in slides, and in the images that have no mask."""
    samples = [sample for sample in dataset.samples if not sample.mask or is_slide(sample.image)]
    if not samples:
        return []
    if mpp and (unknown := sum(_mpp(sample) is None for sample in samples)):
        log.info(
            "%d target images state no pixel size, so they are taken to be at the model's "
            "%.3g µm. If they are not, give --mpp.",
            unknown,
            mpp,
        )
    count = min(max(FEWEST_TILES, len(samples)), MOST_TILES)
    return [Tile(image) for image in sample_tiles(samples, mpp, count, max(TILE_SIDE, crop), seed)]


def _mpp(sample: Sample) -> float | None:
    if sample.mpp or not is_slide(sample.image):
        return sample.mpp
    with open_raster(sample.image) as slide:
        return slide.mpp


def _labelled_parts(sample: Sample, mpp: float | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if sample.mask and is_slide(sample.image):
        yield from labelled_slide_tiles(sample, mpp)
    elif sample.mask:
        image = read_image(sample.image)
        labels = read_labels(sample.mask, image.shape[:2])
        factor = sample.mpp / mpp if sample.mpp and mpp else 1.0
        if abs(factor - 1) > MPP_TOLERANCE:
            image, labels = rescale(image, factor), rescale(labels, factor, labels=True)
        yield image, labels
