"""Finding and reading images of tissue."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from nuseg.data.pixels.decoding import (
    PILLOW_FORMATS,
    Stored,
    decode,
    is_tiff,
    reading,
    split_alpha,
)
from nuseg.errors import NusegError
from nuseg.support.litter import is_litter

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | {".png", ".jpg", ".jpeg", ".bmp"}
SLIDE_SUFFIXES = frozenset(
    {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".dcm"}
)
# From a 100x to a 4x objective. Outside lie print resolutions such as 72 dpi.
BELIEVABLE_MPP = (0.05, 3.0)
_SMALLEST_FLAT_SLIDE = 64_000_000
_MICRONS_PER_UNIT = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "inch": 25_400.0}
_MICRON_SPELLINGS = ("micron", "microns", "μm", "\\u00B5m")


def read_image(path: Path) -> np.ndarray:
    """A PNG, JPEG, BMP or TIFF as uint8 RGB, (H, W, 3). Transparent areas become white glass."""
    return _stored_as_rgb(decode(Path(path)), path)


def as_rgb(array: np.ndarray) -> np.ndarray:
    """A grey, RGB or RGBA array of any depth as uint8 (H, W, 3), by the rules for files."""
    array = np.asarray(array)
    flat = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not flat or not array.size or array.dtype.kind not in "buif":
        raise NusegError(
            f"The array has shape {array.shape} and type {array.dtype}. "
            "Give numbers of shape (height, width), (height, width, 3) or (height, width, 4)."
        )
    return _stored_as_rgb(Stored(*split_alpha(np.atleast_3d(array))), "The array")


def image_mpp(path: Path) -> float | None:
    """The microns per pixel that an image's metadata states, if a microscope could give them."""
    path = Path(path)
    with reading(path):
        if is_tiff(path):
            with tifffile.TiffFile(path) as tiff:
                mpp = _tiff_mpp(tiff)
        else:
            with Image.open(path, formats=PILLOW_FORMATS) as image:
                dpi = float(image.info.get("dpi", (0,))[0])
            mpp = _MICRONS_PER_UNIT["inch"] / dpi if dpi else 0.0
    return round(mpp, 6) if is_believable(mpp) else None


def is_believable(mpp: float) -> bool:
    return BELIEVABLE_MPP[0] <= mpp <= BELIEVABLE_MPP[1]


def is_slide(path: Path) -> bool:
    """True for a scanner's format, and for a tiled TIFF that is pyramidal or very large."""
    path = Path(path)
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return path.suffix.lower() in SLIDE_SUFFIXES
    try:
        with reading(path), tifffile.TiffFile(path) as tiff:
            first = tiff.pages.first
            return first.is_tiled and (
                first.imagewidth * first.imagelength >= _SMALLEST_FLAT_SLIDE
                or tiff.series[0].is_pyramidal
                or any(
                    page.is_tiled and page.imagewidth < first.imagewidth
                    for page in tiff.pages[1:3]
                    if isinstance(page, tifffile.TiffPage)
                )
            )
    except NusegError:
        return False  # Reading it as an image then says what is wrong.


def find_images(folder: Path) -> list[Path]:
    """The images and slides directly in `folder`, by name."""
    return find_files(folder, IMAGE_SUFFIXES | SLIDE_SUFFIXES)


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


def _stored_as_rgb(stored: Stored, path: Path | str) -> np.ndarray:
    if stored.palette is not None:
        image = stored.palette[stored.values.astype(np.intp)]
    else:
        image = _to_bytes(stored.values, path)
    if image.ndim == 2:
        image = np.repeat(image[..., None], 3, axis=2)
    if stored.alpha is not None and (alpha := _to_bytes(stored.alpha, path)).min() < 255:
        opacity = alpha[..., None].astype(np.uint16)
        tissue = image if stored.premultiplied else (image * opacity + 127) // 255
        image = np.minimum(tissue + (255 - opacity), 255).astype(np.uint8)
    return np.ascontiguousarray(image)


def _to_bytes(values: np.ndarray, path: Path | str) -> np.ndarray:
    """Scaled to 0-255 from the narrowest usual range that holds the brightest value.

    Cameras put 10, 12 or 14 bits in a 16-bit file, and bright-field images come close to the top
    of their range.
    """
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    brightest = float(values.max())
    if not np.isfinite(brightest) or values.min() < -0.5 or brightest > 65_535:
        raise NusegError(
            f"{path} holds values from {values.min()} to {values.max()}, which are not "
            "brightnesses. Export it as an 8- or 16-bit image."
        )
    if values.dtype.kind == "f" and brightest < 1.5:
        white = 1
    else:
        white = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)
    scaled = np.multiply(values, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _tiff_mpp(tiff: tifffile.TiffFile) -> float:
    """Microns per pixel by the conventions of Aperio, OME, ImageJ or plain TIFF; else 0."""
    page = tiff.pages.first
    if aperio := re.search(r"\|\s*MPP = (\d+\.?\d*)", page.description):
        return float(aperio[1])
    if ome := re.search(r'PhysicalSizeX="([\d.eE+-]+)"', page.description):
        unit = re.search(r'PhysicalSizeXUnit="(.*?)"', page.description)
        return float(ome[1]) * _microns(unit[1] if unit else "µm")
    pixels, units = page.tags.valueof("XResolution", (0, 1))
    tag_unit = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit, "")
    name = (tiff.imagej_metadata or {}).get("unit", tag_unit)
    return _microns(name) * units / pixels if pixels else 0.0


def _microns(unit: str) -> float:
    return 1.0 if unit in _MICRON_SPELLINGS else _MICRONS_PER_UNIT.get(unit, 0.0)
