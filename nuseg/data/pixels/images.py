"""Finding and reading images of tissue."""

import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from nuseg.data.pixels.companions import companions
from nuseg.data.pixels.conversion import full_scale, to_rgb
from nuseg.data.pixels.decoding import (
    Stored,
    decode,
    from_array,
    from_pillow,
    is_tiff,
    loses_depth,
    open_picture,
    open_tiff,
    reading,
)
from nuseg.data.pixels.metadata import PixelSize, pillow_pixel_size
from nuseg.data.pixels.pyramids import holds_slide
from nuseg.errors import NusegError
from nuseg.support.litter import is_litter

TIFF_SUFFIXES = frozenset({".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ptif", ".ptiff", ".qptiff"})
IMAGE_SUFFIXES = (
    TIFF_SUFFIXES
    | {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp", ".avif"}
    | {".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".ppm", ".pgm", ".pnm"}
)
SLIDE_SUFFIXES = frozenset(
    {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".dcm", ".avs"}
)
# From a 100x to a 4x objective. Outside lie print resolutions such as 72 dpi.
BELIEVABLE_MPP = (0.05, 3.0)
_SQUARE_WITHIN = 0.05


def read_image(path: Path) -> np.ndarray:
    """An image file as uint8 RGB, (H, W, 3). Transparent areas become white glass."""
    path = Path(path)
    image_mpp(path)  # Refuses pixels that are not square.
    return _shown(decode(path), path)


def as_rgb(image: np.ndarray | Image.Image) -> np.ndarray:
    """A grey, RGB or RGBA array, or any Pillow image, as uint8 (H, W, 3) by the rules for files."""
    if isinstance(image, Image.Image):
        path = getattr(image, "filename", "")
        if path and loses_depth(image) and not image.tell():
            return read_image(Path(path))
        name = path or "The image"
        square_mpp(pillow_pixel_size(image), name)
        with reading(name):
            return _shown(from_pillow(image), name)
    array = np.asarray(image)
    flat = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not flat or not array.size or array.dtype.kind not in "buif":
        raise NusegError(
            f"The array has shape {array.shape} and type {array.dtype}. "
            "Give numbers of shape (height, width), (height, width, 3) or (height, width, 4)."
        )
    return _shown(from_array(array), "The array")


def image_mpp(path: Path) -> float | None:
    """The microns per pixel that an image's metadata states, if a microscope could give them."""
    path = Path(path)
    if is_tiff(path):
        with open_tiff(path) as image:
            return square_mpp(image.pixel_size, path)
    with open_picture(path) as picture:
        return square_mpp(pillow_pixel_size(picture), path)


def square_mpp(stated: PixelSize | None, name: Path | str) -> float | None:
    """The side of a square of the stated pixel's area; None if that is not believable."""
    if stated is None:
        return None
    mpp = round(math.sqrt(math.prod(stated)), 6)
    if any(map(is_believable, stated)) and max(stated) > min(stated) * (1 + _SQUARE_WITHIN):
        raise NusegError(
            f"{name} states pixels of {stated[0]:.4g} by {stated[1]:.4g} µm, which are not square, "
            "so no one pixel size gives its nuclei their shapes and areas. Resample it to square "
            "pixels or, if the file is wrong, correct its pixel size and save it again."
        )
    return mpp if is_believable(mpp) else None


def is_believable(mpp: float) -> bool:
    return BELIEVABLE_MPP[0] <= mpp <= BELIEVABLE_MPP[1]


def is_slide(path: Path) -> bool:
    """True for a scanner's format under any name, and for a tiled TIFF that is a whole slide."""
    path = Path(path)
    try:
        return path.suffix.lower() in SLIDE_SUFFIXES or holds_slide(path)
    except NusegError:
        return False  # Reading it as an image then says what is wrong.


def find_images(folder: Path) -> list[Path]:
    """The images and slides directly in `folder`, by name. A slide of several files comes once."""
    files = find_files(folder, IMAGE_SUFFIXES | SLIDE_SUFFIXES)
    parts = companions(files)
    return [path for path in files if path not in parts]


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [
        path
        for path in list_folder(folder)
        if path.suffix.lower() in suffixes and not path.is_dir()
    ]


def list_folder(folder: Path) -> list[Path]:
    """What `folder` holds, by name, less the litter of operating systems and archives."""
    try:
        entries = sorted(Path(folder).iterdir())
    except OSError as error:
        raise NusegError(
            f"Cannot list {folder}: {error.strerror}. Check the path and its permissions."
        ) from error
    return [path for path in entries if not is_litter(path.name)]


def rescale(array: np.ndarray, factor: float, labels: bool = False) -> np.ndarray:
    """`array` with both sides multiplied by `factor`. With `labels`, values are never mixed."""
    height, width = (max(1, round(side * factor)) for side in array.shape[:2])
    if (height, width) == array.shape[:2]:
        return array
    if labels:
        rows = (2 * np.arange(height) + 1) * array.shape[0] // (2 * height)
        columns = (2 * np.arange(width) + 1) * array.shape[1] // (2 * width)
        return array[np.ix_(rows, columns)]
    import cv2

    interpolation = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(array, (width, height), interpolation=interpolation)


def _shown(stored: Stored, name: Path | str) -> np.ndarray:
    # Some programs pad RGB with a fourth channel of 0 or 1, which would hide all the tissue.
    if stored.alpha is not None and stored.alpha.min() == stored.alpha.max():
        is_blank = (stored.values == stored.values[0, 0]).all()
        stored = stored if is_blank or stored.alpha.max() > 1 else replace(stored, alpha=None)
    with reading(name):
        return to_rgb(stored, full_scale([stored], name))
