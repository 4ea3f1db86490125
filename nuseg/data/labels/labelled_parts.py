"""What training learns from a labelled image or slide."""

from collections.abc import Iterator

import numpy as np

from nuseg.data.labels.labelled_slides import is_labelled_in_part, labelled_slide_tiles
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image, rescale
from nuseg.data.pixels.slides import SAME_SCALE
from nuseg.data.samples import Sample

__all__ = ["is_labelled_in_part", "labelled_parts"]


def labelled_parts(sample: Sample, mpp: float | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """uint8 (h, w, 3) pixels at `mpp` and their int32 ids, UNLABELLED where nobody labelled.

    A wholly labelled image comes whole. Anything else comes as tiles around what was labelled.
    """
    if is_labelled_in_part(sample):
        yield from labelled_slide_tiles(sample, mpp)
    elif sample.mask:
        image = read_image(sample.image)
        labels = read_labels(sample.mask, image.shape[:2])
        factor = sample.mpp / mpp if sample.mpp and mpp else 1.0
        if abs(factor - 1) > SAME_SCALE:
            image, labels = rescale(image, factor), rescale(labels, factor, labels=True)
        yield image, labels
