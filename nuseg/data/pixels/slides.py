"""Regions of a whole slide, or of an image in memory, at any pixel size."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, Self

import cv2
import numpy as np
from PIL import Image

from nuseg.data.pixels.images import BELIEVABLE_MPP, is_believable, square_mpp
from nuseg.data.pixels.pyramids import open_pyramid
from nuseg.errors import NusegError

# The most that one read takes from the file along a side, which bounds its memory.
READ_SIDE = 2560
# Scanners state 0.2456, 0.2498 or 0.2521 for one objective; resampling by so little only blurs.
SAME_SCALE = 0.05

Size = tuple[int, int]
Box = tuple[int, int, int, int]


class Raster(ABC):
    """Pixels to read by region. Sizes are (width, height), boxes (left, top, right, bottom)."""

    name: str
    size: Size
    mpp: float | None
    # Where none is stated, one that serves for rescaling but not for measuring.
    estimated_mpp: float | None = None
    # The size of each level of the pyramid, from the largest.
    _extents: Sequence[tuple[float, float]]

    def size_at(self, mpp: float | None) -> Size:
        """The size at `mpp` microns per pixel; unchanged if either pixel size is unknown."""
        own = self.mpp or self.estimated_mpp
        if mpp is None or own is None or abs(own / mpp - 1) <= SAME_SCALE:
            return self.size
        return self._scaled(own / mpp)

    def region(self, box: Box, mpp: float | None = None) -> np.ndarray:
        """uint8 (h, w, 3): `box` of the picture as it is at `mpp`, whose size is `size_at(mpp)`."""
        return self.read(box, self.size_at(mpp))

    def thumbnail(self, max_side: int) -> np.ndarray:
        """uint8 (h, w, 3): the whole picture, shrunk if a side is longer than `max_side`."""
        size = self._scaled(min(1.0, max_side / max(self.size)))
        return self.read((0, 0, *size), size)

    def overview(self, max_side: int) -> np.ndarray:
        """A thumbnail that may be up to four times smaller, if the pyramid has that one ready."""
        sides = (round(max(extent)) for extent in self._extents)
        return self.thumbnail(max((s for s in sides if s <= max_side < 4 * s), default=max_side))

    def read(self, box: Box, size: Size) -> np.ndarray:
        """uint8 (h, w, 3): `box` of the picture as if all of it had been resized to `size`."""
        shrink = self.size[0] / size[0]
        downsamples = [self.size[0] / extent[0] for extent in self._extents]
        level = max(
            index
            for index, downsample in enumerate(downsamples)
            if index == 0 or downsample <= shrink * (1 + SAME_SCALE)
        )
        step = max(1, int(READ_SIDE * downsamples[level] / shrink))
        left, top, right, bottom = box
        if max(right - left, bottom - top) <= step:
            return self._resampled(box, size, level)
        pixels = np.empty((bottom - top, right - left, 3), np.uint8)
        for y in range(top, bottom, step):
            for x in range(left, right, step):
                block = (x, y, min(x + step, right), min(y + step, bottom))
                part = np.s_[y - top : block[3] - top, x - left : block[2] - left]
                pixels[part] = self._resampled(block, size, level)
        return pixels

    def close(self) -> None:  # noqa: B027 (only a slide holds a file open)
        """Release the file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _stored(self, box: Box, level: int) -> np.ndarray:
        """uint8 (h, w, 3): `box` in the pixels of one level of the pyramid."""

    def _scaled(self, factor: float) -> Size:
        return max(1, round(self.size[0] * factor)), max(1, round(self.size[1] * factor))

    def _resampled(self, box: Box, size: Size, level: int) -> np.ndarray:
        if size == self.size:
            return self._stored(box, 0)
        extent = np.array(self._extents[level])
        ratio = extent / size
        start, stop = ratio * box[:2], np.minimum(ratio * box[2:], extent)
        # With the filter's reach read too, a pixel is the same in every box that holds it.
        reach = 2 * max(1.0, *ratio) + 1
        first = np.maximum(np.floor(start - reach), 0).astype(int)
        last = np.minimum(np.ceil(stop + reach), np.ceil(extent)).astype(int)
        stored = self._stored((*first.tolist(), *last.tolist()), level)
        wanted = box[2] - box[0], box[3] - box[1]
        if ratio[0] > 1:  # Only Pillow averages over a box that has fractions.
            part = (*(start - first), *(stop - first))
            return np.array(Image.fromarray(stored).resize(wanted, Image.Resampling.BILINEAR, part))
        to_stored = np.column_stack((np.diag(ratio), start - first + (ratio - 1) / 2))
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(stored, to_stored, wanted, None, flags, cv2.BORDER_REPLICATE)


class Picture(Raster):
    """An image in memory, uint8 (H, W, 3)."""

    def __init__(
        self, pixels: np.ndarray, mpp: float | None = None, name: str = "The image"
    ) -> None:
        self.pixels, self.name = pixels, name
        self.size = (pixels.shape[1], pixels.shape[0])
        self.mpp, self._extents = mpp, [self.size]

    def _stored(self, box: Box, level: int) -> np.ndarray:
        return self.pixels[box[1] : box[3], box[0] : box[2]].copy()


class Slide(Raster):
    """A whole slide. As in QuPath, (0, 0) is the corner of its bounds box, at `offset`."""

    mpp: float

    def __init__(self, path: Path, mpp: float | None = None) -> None:
        self.path, self.name = path, str(path)
        self._pyramid = pyramid = open_pyramid(path)
        self.offset, self.size, self._extents = pyramid.offset, pyramid.size, pyramid.extents
        try:
            stated = square_mpp(pyramid.pixel_size, path)
            self.mpp = require_believable(mpp) if mpp is not None else stated or self._ask_for_mpp()
        except NusegError:
            self.close()
            raise

    def close(self) -> None:
        self._pyramid.close()

    def _stored(self, box: Box, level: int) -> np.ndarray:
        return self._pyramid.read(level, range(box[0], box[2]), range(box[1], box[3]))

    def _ask_for_mpp(self) -> NoReturn:
        cause = "states no pixel size"
        if stated := self._pyramid.pixel_size:
            cause = f"states a pixel size of {stated[0]:.4g} µm, which no slide scanner has"
        raise NusegError(
            f"{self.path} {cause}. Give the microns per pixel with --mpp, or in the mpp column "
            "of samples.csv: about 0.25 for a 40x scan and 0.5 for 20x."
        )


def open_slide(path: Path, mpp: float | None = None) -> Slide:
    """Open a whole slide. `mpp` overrides the file's pixel size, and is needed if it has none."""
    return Slide(Path(path), mpp)


def require_believable(mpp: float) -> float:
    """Refuse a pixel size that is more likely a magnification, or in another unit."""
    if not is_believable(mpp):
        raise NusegError(
            f"A pixel size of {mpp:g} µm is outside {BELIEVABLE_MPP[0]} to {BELIEVABLE_MPP[1]}. "
            "Give microns per pixel: about 0.25 for a 40x scan and 0.5 for 20x."
        )
    return mpp
