"""`segment`: the nuclei of one image in memory. The benchmark scores what it gives."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nuseg.data.pixels.appearance import doubt_about, require_suitable
from nuseg.data.pixels.images import as_rgb
from nuseg.data.pixels.slides import Picture, require_believable
from nuseg.inference.detection import label_map
from nuseg.inference.scale import settle_scale
from nuseg.inference.tiling import TILE, Tiling
from nuseg.models.devices import training_device
from nuseg.models.folder import PathLike, load_model
from nuseg.models.model import Model


def segment(
    model: PathLike | Model, image: np.ndarray, mpp: float | None = None, *, tile: int = TILE
) -> np.ndarray:
    """The nuclei of `image` as int32 (H, W): 0 for background, then 1 to their number.

    `model` is "general", a model's folder or what `load_model` returns. `image` is (H, W, 3) RGB,
    RGBA or grey, of `mpp` microns per pixel; without `mpp` that is estimated from its nuclei.
    An image of a kind that the model was not trained on is refused, or gives a warning.
    """
    picture = Picture(as_rgb(image), mpp if mpp is None else require_believable(mpp))
    with opened(model) as ready:
        settle_scale(ready, picture)
        if picture.size_at(ready.mpp) != picture.size and not mpp:
            estimate = f"{picture.estimated_mpp:g} µm"
            warnings.warn(f"The pixel size is estimated at {estimate}. Give mpp.", stacklevel=2)
        tiling = Tiling(ready, picture, tile)
        if doubt := check_suitable(tiling, picture.name):
            warnings.warn(doubt, stacklevel=2)
        return label_map(tiling)


def check_suitable(tiling: Tiling, name: str) -> str | None:
    """Refuse a picture that the model would surely get wrong, and return any lesser doubt."""
    verdict = name, tiling.tissue.appearance, tiling.model.appearances
    require_suitable(*verdict)
    return doubt_about(*verdict)


@contextmanager
def opened(model: PathLike | Model) -> Iterator[Model]:
    """The model itself or, from a folder, on a GPU that no other job of the workflow holds."""
    if isinstance(model, str | os.PathLike):
        with training_device() as device:
            yield load_model(model, device)
    else:
        yield model
