"""From a data set to training tiles at the model's pixel size."""

import logging
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from nuseg.data.labels.labelled_parts import is_labelled_in_part, labelled_parts
from nuseg.data.pixels.images import is_slide
from nuseg.data.pixels.tissue import GLASS_CONTRAST, NoTissueError, open_raster, sample_tiles
from nuseg.data.samples import DataSet, Sample
from nuseg.errors import NusegError
from nuseg.support.phrases import counted, some
from nuseg.training.domain import MIN_CROP, Tile

log = logging.getLogger(__name__)

MOST_LABELLED_PIXELS = 10**9
# Unlabelled inputs are sampled in this many tiles, and at least one each, unless they fit whole.
FEWEST_TILES, MOST_TILES = 200, 1000
TILE_SIDE = 384


def pixel_size(datasets: Sequence[DataSet]) -> float | None:
    """The median of the pixel sizes that the data sets state."""
    stated = [mpp for dataset in datasets for sample in dataset.samples if (mpp := _mpp(sample))]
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
    """The images that are not wholly labelled or, of slides and large sets, a bounded sample."""
    samples = [s for s in dataset.samples if not s.mask or is_labelled_in_part(s)]
    whole, large = _whole_images(samples, mpp)
    count = min(max(FEWEST_TILES, len(large)), MOST_TILES)
    try:
        images = whole + sample_tiles(large, mpp, count * bool(large), max(TILE_SIDE, crop), seed)
    except NoTissueError:
        images = whole
    if not images and not any(sample.mask for sample in dataset.samples):
        raise NusegError(
            f"Found only blank glass, or images under {MIN_CROP} pixels a side, in "
            f"{some([str(sample.image) for sample in samples], 3)}. Give images of stained tissue."
        )
    return [Tile(image) for image in images]


def _whole_images(
    samples: list[Sample], mpp: float | None
) -> tuple[list[np.ndarray], list[Sample]]:
    """The images that fit in their share of memory, less blank ones, and the other samples."""
    if len(samples) > MOST_TILES:
        return [], samples
    whole, large = [], []
    for sample in samples:
        if is_slide(sample.image):
            large.append(sample)
            continue
        with open_raster(sample.image, sample.mpp) as raster:
            width, height = raster.size_at(mpp)
            if width * height * len(samples) > MOST_TILES * TILE_SIDE**2:
                large.append(sample)
            elif min(width, height) >= MIN_CROP:
                image = raster.region((0, 0, width, height), mpp)
                whole += [image] if np.ptp(image[..., 1]) > GLASS_CONTRAST else []
    return whole, large


def _mpp(sample: Sample) -> float | None:
    if sample.mpp or not is_slide(sample.image):
        return sample.mpp
    with open_raster(sample.image) as slide:
        return slide.mpp


def _labelled_parts(sample: Sample, mpp: float | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """An image that enlarging would take past the limit is refused before it is enlarged."""
    if sample.mask and sample.mpp and mpp and sample.mpp > 2 * mpp and not is_slide(sample.image):
        with open_raster(sample.image, sample.mpp) as raster:
            if np.prod(raster.size_at(mpp), dtype=float) > MOST_LABELLED_PIXELS:
                raise _too_many_pixels(sample.image.name)
    return labelled_parts(sample, mpp)


def _too_many_pixels(name: str) -> NusegError:
    return NusegError(
        f"'{name}' has over {MOST_LABELLED_PIXELS:,} labelled pixels at the model's pixel size, "
        "far more than training looks at. Check its pixel size, or use a part of it."
    )
