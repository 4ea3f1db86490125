"""A picture's pixel size, judged by the size of its nuclei.

Labs' nuclei differ too much in size to measure a pixel by. They do tell a 40x scan from a 20x or
a 10x one, which is all that a model needs, and they show when a stated size is far out.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from nuseg.data.histology import USUAL_MPP
from nuseg.data.pixels.appearance import Appearance, appearance_of, require_suitable
from nuseg.data.pixels.slides import Raster
from nuseg.data.pixels.tissue import open_raster, tissue_boxes
from nuseg.data.samples import Sample, evenly_spread
from nuseg.errors import NusegError
from nuseg.inference.nucleus_width import Widths, crispness, glance, measure_closely
from nuseg.inference.tiling import Tiling
from nuseg.inference.tissue_map import SQUARE
from nuseg.models.folder import GENERAL_FOLDER, load_model
from nuseg.models.model import Model

FIELD_SIDE, MOST_FIELDS, MOST_POOLED_IMAGES = 256, 6, 12
FEWEST_NUCLEI, ENOUGH_NUCLEI, PLENTY_OF_NUCLEI = 12, 30, 200
# Typical widths in µm are about 6, and seldom under 4.2 or over 8. So a pixel size fits if it puts
# the width above the first of these, and half of it does not if that puts it below the second.
LEAST_WIDTH_UM, TOO_NARROW_UM = 4.0, 3.7
# Beyond these, one image decides for itself, whatever the rest of its folder is.
CLEARLY_WIDE_UM, CLEARLY_NARROW_UM = 5.0, 3.3
# A model that is less sure than this may be merging nuclei that are too small for it.
LEAST_CONFIDENCE = 0.87
# A softer picture holds no finer detail, and enlarged its grain would pass for small nuclei.
LEAST_CRISPNESS = 0.6
# A stated size passes at a glance within the first range, and is refused outside the second.
USUAL_WIDTHS_UM, POSSIBLE_WIDTHS_UM = (4.2, 14.0), (2.0, 25.0)

_ASK = "Give the microns per pixel with --mpp: about 0.25 for a 40x scan and 0.5 for 20x."


def settle_scale(model: Model, raster: Raster, of_folder: Callable[[], Widths] = Widths) -> None:
    """Give a picture that states no pixel size an estimated one, if the model has a scale."""
    if model.mpp and not raster.mpp:
        # What an unsuitable picture holds would pass for nuclei of the wrong size.
        require_suitable(raster.name, appearance_of(raster), model.appearances)
        raster.estimated_mpp = estimate_pixel_size(model, raster, of_folder)


def estimate_pixel_size(
    model: Model, raster: Raster, of_folder: Callable[[], Widths] = Widths
) -> float | None:
    """0.25, 0.5 or 1 µm, or None if there are too few nuclei to tell. Refuses if it is unsure.

    `of_folder` measures the picture's neighbours, which decide unless its own nuclei are clear.
    """
    own = _measured(model, _fields(raster), ENOUGH_NUCLEI)
    mpp = _fitting(own, CLEARLY_WIDE_UM, CLEARLY_NARROW_UM) if own.count >= ENOUGH_NUCLEI else None
    if mpp:
        return mpp
    widths = max(own, of_folder(), key=lambda found: found.count)
    if widths.count < FEWEST_NUCLEI:
        return None
    mpp = _fitting(widths, LEAST_WIDTH_UM, TOO_NARROW_UM)
    # It may be the one 20x scan in a folder of 40x.
    if mpp and own.count >= ENOUGH_NUCLEI and own.pixels * mpp <= TOO_NARROW_UM:
        widths = own
    elif mpp:
        return mpp
    raise NusegError(
        f"{raster.name} states no pixel size, and nuclei {widths.pixels:.0f} pixels across leave "
        f"its magnification in doubt. {_ASK}"
    )


def folder_widths(model: Model, samples: Sequence[Sample]) -> Callable[[Path], Widths]:
    """Measures, once for each folder, those of its images in `samples` that state no pixel size."""

    def first_fields(folder: Path) -> Iterator[np.ndarray]:
        unscaled = [s for s in samples if s.image.parent == folder and not s.mpp]
        for sample in evenly_spread(unscaled, MOST_POOLED_IMAGES) if len(unscaled) > 1 else ():
            # A file that cannot be read is reported when its own turn comes.
            with suppress(NusegError), open_raster(sample.image) as raster:
                if not raster.mpp:
                    yield from islice(_fields(raster), -(-MOST_POOLED_IMAGES // len(unscaled)))

    return cache(lambda folder: _measured(model, first_fields(folder), enough=10**6))


def check_pixel_size(tiling: Tiling) -> str | None:
    """`doubt_about_size`, by the tissue that is about to be predicted."""
    return doubt_about_size(tiling.model, tiling.raster, _fields_to_predict(tiling))


def doubt_about_size(
    model: Model, raster: Raster, fields: Iterator[np.ndarray] | None = None
) -> str | None:
    """Refuse a stated pixel size that the nuclei contradict, and return any lesser doubt."""
    name, mpp = raster.name, raster.mpp
    if not mpp or not model.mpp:
        return None
    widths, seen = glance(model, fields or _fields(raster), FEWEST_NUCLEI)
    if widths.count and USUAL_WIDTHS_UM[0] <= widths.pixels * mpp <= USUAL_WIDTHS_UM[1]:
        return None
    judge = _judge(model)
    widths = measure_closely(judge, seen, glance(judge, seen, FEWEST_NUCLEI)[0])
    microns = widths.pixels * mpp
    finding = f"At its stated pixel size of {mpp:.3g} µm, its nuclei are {microns:.1f} µm across"
    if widths.count < FEWEST_NUCLEI:
        return None
    if not POSSIBLE_WIDTHS_UM[0] <= microns <= POSSIBLE_WIDTHS_UM[1]:
        raise NusegError(f"{name} seems to state a wrong pixel size. {finding}. {_ASK}")
    return f"{finding}, which is very small. Check it." if microns < CLEARLY_NARROW_UM else None


def _measured(model: Model, fields: Iterator[np.ndarray], enough: int) -> Widths:
    judge = _judge(model)
    widths, seen = glance(judge, fields, enough)
    if widths.pixels * USUAL_MPP >= CLEARLY_WIDE_UM and widths.confidence > LEAST_CONFIDENCE:
        return widths
    # A single field may hold nothing but lymphocytes.
    widths, seen = glance(judge, chain(seen, fields), max(enough, PLENTY_OF_NUCLEI))
    return measure_closely(judge, seen, widths) if crispness(seen) > LEAST_CRISPNESS else widths


def _judge(model: Model) -> Model:
    """A weak model's fragments would pass for small nuclei, so the ready-made one measures H&E."""
    is_of_h_and_e = model.appearances == (Appearance.H_AND_E,)
    return ready_made_model(model.standardise.mean.device) if is_of_h_and_e else model


@cache
def ready_made_model(device: torch.device) -> Model:
    return load_model(GENERAL_FOLDER, device)


def _fitting(widths: Widths, least_um: float, too_narrow_um: float) -> float | None:
    """The finest usual pixel size at which the nuclei are wide enough, if no finer one may be."""
    for mpp in USUAL_MPP, 2 * USUAL_MPP, 4 * USUAL_MPP:
        if widths.pixels * mpp >= least_um:
            return mpp
        if widths.pixels * mpp > too_narrow_um:
            return None
    return None


def _fields(raster: Raster) -> Iterator[np.ndarray]:
    boxes = tissue_boxes(raster, None, FIELD_SIDE, np.random.default_rng(0))
    return (raster.region(box) for box in boxes[:MOST_FIELDS])


def _fields_to_predict(tiling: Tiling) -> Iterator[np.ndarray]:
    """Fields in the picture's own pixels, from the tissue that is about to be predicted."""
    squares = np.random.default_rng(0).permutation(np.argwhere(tiling.tissue.occupied))
    size = np.array(tiling.raster.size)
    for row, column in squares[:MOST_FIELDS]:
        corner = np.array([column, row]) * SQUARE * size // tiling.size
        first = np.clip(corner, 0, np.maximum(size - FIELD_SIDE, 0))
        yield tiling.raster.region(
            (*first.tolist(), *np.minimum(first + FIELD_SIDE, size).tolist())
        )
