"""The pixel sizes at which `suggest` and `train` read a folder, settled as `predict` would."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nuseg.data.pixels.appearance import appearance_of, is_unsuitable
from nuseg.data.pixels.images import is_slide
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import Sample, evenly_spread
from nuseg.inference.nucleus_width import Widths
from nuseg.inference.scale import doubt_about_size, estimate_pixel_size, folder_widths
from nuseg.models.model import Model
from nuseg.support.phrases import counted

log = logging.getLogger(__name__)

# If so many images of a folder get one estimate, the rest of it are not measured.
MOST_ESTIMATED, MOST_CHECKED = 24, 6


def with_pixel_sizes(model: Model, samples: Sequence[Sample]) -> list[Sample]:
    """Refuse stated sizes that the nuclei contradict, and estimate those that images lack."""
    if not model.mpp:
        return list(samples)
    unscaled: dict[Path, list[Sample]] = {}
    stated = []
    for sample in samples:
        if sample.mpp or is_slide(sample.image):
            stated.append(sample)
        else:
            unscaled.setdefault(sample.image.parent, []).append(sample)
    for sample in evenly_spread(stated, MOST_CHECKED):
        _check(model, sample)

    estimates: dict[Sample, float | None] = {}
    for folder, images in unscaled.items():
        estimate = partial(_estimate, model, partial(folder_widths(model, images), folder))
        first = {sample: estimate(sample) for sample in evenly_spread(images, MOST_ESTIMATED)}
        shared, *others = set(first.values())
        rest = (sample for sample in images if sample not in first)
        estimates |= first | {sample: estimate(sample) if others else shared for sample in rest}
    for mpp, count in Counter(filter(None, estimates.values())).items():
        log.info("Estimated a pixel size of %g µm for %s.", mpp, counted(count, "image"))
    return [replace(sample, mpp=estimates.get(sample, sample.mpp)) for sample in samples]


def _check(model: Model, sample: Sample) -> None:
    with open_raster(sample.image, sample.mpp) as raster:
        is_known = not is_unsuitable(appearance_of(raster), model.appearances)
        if is_known and (doubt := doubt_about_size(model, raster)):
            log.warning("%s: %s", sample.image, doubt)


def _estimate(model: Model, of_folder: Callable[[], Widths], sample: Sample) -> float | None:
    with open_raster(sample.image) as raster:
        if is_unsuitable(appearance_of(raster), model.appearances):
            return None
        return estimate_pixel_size(model, raster, of_folder)
