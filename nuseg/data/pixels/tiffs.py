"""The tissue in a TIFF: which of its pages, at which levels, and their values by region."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, lru_cache
from pathlib import Path
from typing import cast

import numpy as np
import tifffile

from nuseg.data.pixels.metadata import channel_order, tiff_pixel_size
from nuseg.data.pixels.tiff_damage import has_lost_channels, has_lost_strips, without_padding
from nuseg.errors import NusegError

_SMALLEST_FLAT_SLIDE = 64_000_000
_CACHE_BYTES = 32 * 2**20
# How scanners and converters name the pictures that they store beside a scan.
_ACCESSORY = re.compile(
    r"\b(label|macro|thumbnail|overview|probability)([ _]image| \d+x\d+)?\s*$", re.IGNORECASE
)


class Level:
    """One resolution, whether its channels are interleaved, in planes or on pages of their own."""

    def __init__(self, series: tifffile.TiffPageSeries) -> None:
        self.series, self.page = series, series.keyframe
        # Given (H, W, channels) that it does not take for RGB, tifffile writes a page a row.
        by_rows = series.kind == "shaped" and series.axes == "QYX" and series.shape[2] <= 4
        self._axes = "YXS" if by_rows else series.axes
        self.size = (series.shape[self._axes.index("X")], series.shape[self._axes.index("Y")])
        self.area = math.prod(self.size)
        self.channels = series.size // self.area
        self.is_tiled = self.page.is_tiled and not by_rows
        tiles = _CACHE_BYTES // (math.prod(self.page.chunks) * series.dtype.itemsize)
        self._tile = lru_cache(tiles)(self._decode_tile)
        self._whole = lru_cache(1)(self._decode_whole)

    def read(self, columns: range, rows: range) -> tuple[np.ndarray, np.ndarray | None]:
        """The values (h, w, channels), and where tiles are left out, if anywhere, bool (h, w)."""
        if not self.is_tiled:
            return self._whole()[rows.start : rows.stop, columns.start : columns.stop], None
        values = np.zeros((len(rows), len(columns), self.channels), self.series.dtype)
        missing = np.ones(values.shape[:2], bool)
        across, down = self._grid
        planes = self.channels // self.page.shaped[-1]
        for row, to_y, from_y in _pieces(rows, self.page.tilelength, self.size[1]):
            for column, to_x, from_x in _pieces(columns, self.page.tilewidth, self.size[0]):
                for plane in range(planes):
                    page, sample = divmod(plane, self.page.shaped[0])
                    tile = self._tile(page, (sample * down + row) * across + column)
                    if tile is not None:
                        channels = slice(plane * tile.shape[2], (plane + 1) * tile.shape[2])
                        values[to_y, to_x, channels] = tile[from_y, from_x]
                        missing[to_y, to_x] = False
        return values, missing if missing.any() else None

    def fullest_regions(self) -> Iterator[tuple[range, range]]:
        """The columns and rows of each tile, first those that take most bytes and so show most."""
        width, height = self.size
        if not self.is_tiled:
            yield range(width), range(height)
            return
        across, down = self._grid
        shuffled = np.random.default_rng(0).permutation(across * down)
        weights = np.array(self._pages[0].databytecounts, np.int64)[shuffled]
        for index in shuffled[np.argsort(-weights, kind="stable")].tolist():
            left, top = index % across * self.page.tilewidth, index // across * self.page.tilelength
            yield (
                range(left, min(left + self.page.tilewidth, width)),
                range(top, min(top + self.page.tilelength, height)),
            )

    def is_copy_of(self, base: Level) -> bool:
        """Whether this could be `base` at a lower resolution."""
        shrink = np.divide(base.size, self.size)
        return bool(
            (self.channels, self.series.dtype) == (base.channels, base.series.dtype)
            and shrink.min() > 1
            and abs(shrink[0] / shrink[1] - 1) < 2 / min(self.size)
        )

    def require_complete(self) -> None:
        for page in self._pages:
            if page is None:
                raise EOFError("one of its planes is missing")
            page.parent.filehandle.open()  # OME-TIFF may keep each channel in a file of its own.
            page.parent.filehandle.set_lock(True)
            if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
                raise EOFError("it ends before its pixels do")
            if has_lost_strips(page):
                raise EOFError("some of its rows are missing")

    def forget(self) -> None:
        self._tile.cache_clear()
        self._whole.cache_clear()

    @cached_property
    def _pages(self) -> list[tifffile.TiffPage]:
        return cast("list[tifffile.TiffPage]", list(self.series))

    @property
    def _grid(self) -> tuple[int, int]:
        width, height = self.size
        return math.ceil(width / self.page.tilewidth), math.ceil(height / self.page.tilelength)

    def _decode_whole(self) -> np.ndarray:
        sides = self._axes.index("Y"), self._axes.index("X")
        with without_padding():
            values = np.moveaxis(self.series.asarray(), sides, (0, 1))
        return values.reshape(*values.shape[:2], -1)

    def _decode_tile(self, page_number: int, index: int) -> np.ndarray | None:
        page = self._pages[page_number]
        offset, length = page.dataoffsets[index], page.databytecounts[index]
        ((data, _),) = page.parent.filehandle.read_segments([offset], [length])
        with without_padding():
            tile = page.keyframe.decode(
                data, index, jpegtables=page.jpegtables, jpegheader=page.keyframe.jpegheader
            )[0]
        return None if tile is None else tile[0]


class TiffImage:
    """The scan in a TIFF, wherever it lies among labels and thumbnails. Open until closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as opened:
            self._find_scan(opened.enter_context(tifffile.TiffFile(path)))
            self._opened = opened.pop_all()

    @property
    def is_slide(self) -> bool:
        is_large = self.base.area >= _SMALLEST_FLAT_SLIDE
        return self.base.is_tiled and (len(self.levels) > 1 or is_large)

    def close(self) -> None:
        for level in self.levels:
            level.forget()
        self._opened.close()

    def _find_scan(self, tiff: tifffile.TiffFile) -> None:
        if not tiff.pages:
            raise EOFError("it holds no image")
        # Converters copy Aperio's description, and not the order of pages that it implies.
        kind = "generic" if tiff.is_svs else None
        pictures = [Level(series) for series in tiff.series(kind=kind)]
        scans = [picture for picture in pictures if not _is_accessory(picture)] or pictures
        has_pyramid = any(scan.is_tiled and scan.series.is_pyramidal for scan in scans)
        self.base = max(scans, key=lambda scan: (has_pyramid and scan.is_tiled, scan.area))
        self.pixel_size = tiff_pixel_size(tiff, self.base.series)
        self.channel_order = channel_order(tiff, self.base.series)
        # What is left of a colour image with a plane for each channel would pass for grey.
        if self.base.channels == 1 and has_lost_channels(tiff):
            raise EOFError("it ends before its last channel")
        self._require_one_plane()
        self._require_one_scan(tiff, scans)
        # tifffile joins levels only where they come in order, each the same times smaller.
        others = [Level(level) for scan in pictures for level in scan.series.levels]
        reduced = [
            level
            for level in others
            if (level.is_tiled or any(level.series is own for own in self.base.series.levels))
            and level.is_copy_of(self.base)
            and not _is_named_accessory(level)
        ]
        self.levels = [self.base, *sorted(reduced, key=lambda level: -level.area)]
        for level in self.levels:
            level.require_complete()

    def _require_one_plane(self) -> None:
        series, page = self.base.series, self.base.page
        is_deep = any(series.sizes.get(axis, 1) > 1 for axis in "ZT")
        # A second or fourth channel must be known for transparency or ink, not for another dye.
        are_dyes = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and not any(
            page.extrasamples
        )
        allowed = (1, 3) if are_dyes else (1, 3, min(page.samplesperpixel, 4))
        if is_deep or self.base.channels not in allowed:
            raise stack_error(self.path, series.shape)

    def _require_one_scan(self, tiff: tifffile.TiffFile, scans: list[Level]) -> None:
        """Reading only the largest of several scans would leave tissue out in silence."""
        alike = [
            scan
            for scan in scans
            if tiff_pixel_size(tiff, scan.series) == self.pixel_size
            and not scan.page.is_mask
            and (
                scan.size == self.base.size
                or (tiff.is_ome and self.pixel_size)
                or (self._may_be_tissue(scan) and not scan.is_copy_of(self.base))
            )
        ]
        if len(alike) > 1:
            raise NusegError(
                f"{self.path} holds {len(alike)} scans. Export each to a file of its own, for "
                "example with QuPath or with bfconvert -series."
            )

    def _may_be_tissue(self, scan: Level) -> bool:
        """Beside a slide, a plain page is its label. Beside an image, only a small one is."""
        is_large = not self.base.is_tiled and 4 * scan.area > self.base.area
        return is_large or scan.series.is_pyramidal


def stack_error(name: Path | str, shape: tuple[int, ...]) -> NusegError:
    return NusegError(
        f"{name} holds a stack of planes or channels, of shape {shape}. "
        "Export one plane as a grey or RGB image."
    )


def _is_accessory(picture: Level) -> bool:
    return _is_named_accessory(picture) or (picture.page.is_reduced and not picture.is_tiled)


def _is_named_accessory(picture: Level) -> bool:
    return any(_ACCESSORY.search(text) for text in (picture.series.name, picture.page.description))


def _pieces(span: range, side: int, limit: int) -> Iterator[tuple[int, slice, slice]]:
    """Each tile that `span` meets along an axis, and their overlap within the span and the tile."""
    first, last = max(span.start, 0), min(span.stop, limit)
    for tile in range(first // side, math.ceil(last / side) if first < last else 0):
        start, stop = max(first, tile * side), min(last, (tile + 1) * side)
        yield (
            tile,
            slice(start - span.start, stop - span.start),
            slice(start - tile * side, stop - tile * side),
        )
