"""From a user's data set to training tiles at the model's pixel size."""

import logging
from collections.abc import Iterator
from statistics import median

import numpy as np

from nuseg.data.labels.labelled_slides import is_labelled_in_part, labelled_slide_tiles
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import is_slide, read_image, rescale
from nuseg.data.pixels.slides import SAME_SCALE
from nuseg.data.pixels.tissue import NoTissueError, open_raster, sample_tiles
from nuseg.data.samples import DataSet, Sample
from nuseg.errors import NusegError
from nuseg.support.phrases import counted
from nuseg.training.domain import Tile

log = logging.getLogger(__name__)

MOST_LABELLED_PIXELS = 10**9
# One tile per unlabelled input, within these bounds.
FEWEST_TILES, MOST_TILES = 200, 1000
TILE_SIDE = 384


def pixel_size(dataset: DataSet) -> float | None:
    """The median of the pixel sizes that the data set states."""
    stated = [mpp for sample in dataset.samples if (mpp := _mpp(sample))]
    return median(stated) if stated else None


def mention_unknown_pixel_sizes(dataset: DataSet, mpp: float | None, remedy: str) -> None:
    if mpp and (unknown := [sample for sample in dataset.samples if not _mpp(sample)]):
        log.warning(
            "'%s' has %s with no pixel size, taken to be at the model's %.3g µm. If not, %s.",
            *(dataset.name, counted(len(unknown), "image"), mpp, remedy),
        )


def labelled_tiles(dataset: DataSet, mpp: float | None) -> list[Tile]:
    """Every image that has a mask, and the outlined parts of those labelled in part."""
    tiles, pixels = [], 0
    for sample in dataset.samples:
        for image, labels in _labelled_parts(sample, mpp):
            tiles.append(Tile(image, labels))
            pixels += labels.size
            if pixels > MOST_LABELLED_PIXELS:
                raise _too_many_pixels(dataset.name)
    return tiles


def unlabelled_tiles(dataset: DataSet, mpp: float | None, crop: int, seed: int) -> list[Tile]:
    """A bounded sample of the tissue in the slides and images that are not wholly labelled."""
    samples = [s for s in dataset.samples if not s.mask or is_labelled_in_part(s)]
    if not samples:
        return []
    count = min(max(FEWEST_TILES, len(samples)), MOST_TILES)
    try:
        images = sample_tiles(samples, mpp, count, max(TILE_SIDE, crop), seed)
    except NoTissueError:
        if not any(sample.mask for sample in dataset.samples):
            raise
        return []
    return [Tile(image) for image in images]


def _mpp(sample: Sample) -> float | None:
    if sample.mpp or not is_slide(sample.image):
        return sample.mpp
    with open_raster(sample.image) as slide:
        return slide.mpp


def _labelled_parts(sample: Sample, mpp: float | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if is_labelled_in_part(sample):
        yield from labelled_slide_tiles(sample, mpp)
    elif sample.mask:
        image = read_image(sample.image)
        labels = read_labels(sample.mask, image.shape[:2])
        factor = sample.mpp / mpp if sample.mpp and mpp else 1.0
        if labels.size * factor**2 > MOST_LABELLED_PIXELS:
            raise _too_many_pixels(sample.image.name)
        if abs(factor - 1) > SAME_SCALE:
            image, labels = rescale(image, factor), rescale(labels, factor, labels=True)
        yield image, labels


def _too_many_pixels(name: str) -> NusegError:
    return NusegError(
        f"'{name}' has over {MOST_LABELLED_PIXELS:,} labelled pixels at the model's pixel size, "
        "far more than training looks at. Check its pixel size, or use a part of it."
    )
