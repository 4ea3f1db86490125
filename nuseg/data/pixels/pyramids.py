"""Whole slides by level and region: scanners' formats through OpenSlide, other TIFFs directly."""

from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import numpy as np
import tifffile

from nuseg.data.pixels.conversion import full_scale, to_rgb
from nuseg.data.pixels.decoding import from_array, from_tiff, is_tiff, open_tiff, reading
from nuseg.data.pixels.metadata import PixelSize, pixel_size, tiff_pixel_size
from nuseg.data.pixels.tiffs import TiffImage
from nuseg.errors import NusegError

# QuPath crops these to their bounds. OpenSlide gives bounds to further formats only since 4.0.1.
_CROPPED_IN_QUPATH = ("mirax", "leica")
_APERIO_CODECS = (7, 33003, 33005)
_MOST_SURVEYED_TILES = 1024


class TiffPyramid:
    """A TIFF of any layout, depth and codec. OpenSlide would take each for 8-bit RGB."""

    offset = (0, 0)

    def __init__(self, path: Path) -> None:
        with reading(path), ExitStack() as opened:
            self._image = image = opened.enter_context(closing(TiffImage(path)))
            regions = islice(image.base.fullest_regions(), _MOST_SURVEYED_TILES)
            self._top = full_scale((from_tiff(image, image.base, *at) for at in regions), path)
            opened.pop_all()
        self.size, self.pixel_size = image.base.size, image.pixel_size
        self.extents: list[tuple[float, float]] = [level.size for level in image.levels]

    def read(self, level: int, columns: range, rows: range) -> np.ndarray:
        with reading(self._image.path):
            stored = from_tiff(self._image, self._image.levels[level], columns, rows)
            rgb = to_rgb(stored, self._top)
        return rgb if self._image.levels[level].is_tiled else rgb.copy()

    def close(self) -> None:
        self._image.close()


class ScannerPyramid:
    """A scanner's own format, whose tiles may overlap or lie in several files."""

    def __init__(self, path: Path) -> None:
        import openslide

        self._path = path
        try:
            self._slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise self._unreadable(error) from error
        stated = self._slide.properties
        box = dict(zip(("x", "y", "width", "height"), (0, 0, *self._slide.dimensions), strict=True))
        if stated["openslide.vendor"] in _CROPPED_IN_QUPATH:
            box = {key: int(stated.get(f"openslide.bounds-{key}", box[key])) for key in box}
        left, top, width, height = box.values()
        self.offset, self.size = (left, top), (width, height)
        self.extents = [(width / by, height / by) for by in self._slide.level_downsamples]
        self.pixel_size = pixel_size(stated.get("openslide.mpp-x"), stated.get("openslide.mpp-y"))
        if self.pixel_size is None and is_tiff(path):
            self.pixel_size = _tagged_pixel_size(path)

    def read(self, level: int, columns: range, rows: range) -> np.ndarray:
        import cv2
        import openslide

        downsample = self.size[0] / self.extents[level][0]
        corner = (
            self.offset[0] + round(columns.start * downsample),
            self.offset[1] + round(rows.start * downsample),
        )
        with reading(self._path):
            try:
                rgba = np.asarray(self._slide.read_region(corner, level, (len(columns), len(rows))))
            except openslide.OpenSlideError as error:
                raise self._unreadable(error) from error
            if rgba[..., 3].min() == 255:  # OpenCV drops a channel several times as fast.
                return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
            return to_rgb(from_array(rgba), 256)

    def close(self) -> None:
        self._slide.close()

    def _unreadable(self, error: Exception) -> NusegError:
        return NusegError(
            f"Cannot read the slide {self._path}: {error}. If it is damaged or was copied in part, "
            "copy it again; if OpenSlide does not know its format, export it as OME-TIFF."
        )


def open_pyramid(path: Path) -> TiffPyramid | ScannerPyramid:
    is_plain_tiff = is_tiff(path) and not scanner_of(path)
    return TiffPyramid(path) if is_plain_tiff else ScannerPyramid(path)


def holds_slide(path: Path) -> bool:
    """By content: a scanner's format, or a tiled TIFF that is pyramidal or very large."""
    # ImageScope exports small fields in Aperio's format too, and those are images.
    if scanner_of(path) not in (None, "aperio"):
        return True
    if not is_tiff(path):
        return False
    with open_tiff(path) as image:
        return image.is_slide


def scanner_of(path: Path) -> str | None:
    """The vendor whose own format the file is in, as OpenSlide names it."""
    import openslide

    vendor = openslide.OpenSlide.detect_format(path)
    if vendor == "aperio":  # Converters copy its description into files that no scanner wrote.
        with reading(path), tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            is_own = page.compression in _APERIO_CODECS and not page.subifds
            return vendor if is_own and (page.dtype, page.shaped[-1]) == (np.uint8, 3) else None
    return None if vendor == "generic-tiff" else vendor


def _tagged_pixel_size(path: Path) -> PixelSize | None:
    with reading(path), tifffile.TiffFile(path) as tiff:
        return tiff_pixel_size(tiff, tiff.series[0])
