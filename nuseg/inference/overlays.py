"""Pictures of tissue with its nuclei drawn on."""

import math

import cv2
import numpy as np
import shapely

from nuseg.data.pixels.slides import Box, Raster
from nuseg.inference.outlines import Outlines
from nuseg.inference.regions import Regions

COLOUR = (0, 255, 0)
REGION_COLOUR = (0, 100, 255)
LONGEST_SIDE = 4000
# Shrunk further, an outline would hide its nucleus, so a dot marks it.
LEAST_SCALE_FOR_OUTLINES = 0.45
_UNREAD_GREY = 215
_AROUND_REGIONS = 64
_FRACTION_BITS = 4


def draw(
    canvas: np.ndarray, outlines: Outlines, scale: float = 1.0, origin: tuple[int, int] = (0, 0)
) -> None:
    """Draw on uint8 (h, w, 3), which shows the picture from `origin` on, `scale` times its size."""
    rings = np.split(_fixed_point(outlines.points, scale, origin), outlines.rings[1:])[:-1]
    cv2.polylines(canvas, rings, False, COLOUR, shift=_FRACTION_BITS)


class Overlay:
    """A picture with its nuclei, built up window by window in bounded memory.

    `canvas` shows the box `frame`: all of the picture, or the part that holds its `regions`.
    """

    def __init__(self, raster: Raster, regions: Regions | None = None) -> None:
        self._regions = regions
        self.frame: Box = (0, 0, *raster.size)
        if regions:
            self.frame, self.canvas = _around(regions, raster)
        else:
            self.canvas = raster.overview(LONGEST_SIDE)
        longest = max(self.frame[2] - self.frame[0], self.frame[3] - self.frame[1])
        self._scale = max(self.canvas.shape[:2]) / longest

    def add(self, outlines: Outlines) -> None:
        if self._scale >= LEAST_SCALE_FOR_OUTLINES:
            draw(self.canvas, outlines, self._scale, self.frame[:2])
        elif len(outlines):
            centres = (np.add(*outlines.bounds()) / 2 - self.frame[:2]) * self._scale
            x, y = np.clip(centres, 0, np.subtract(self.canvas.shape[1::-1], 1)).astype(int).T
            self.canvas[y, x] = self.canvas[y, x] // 2 + np.array(COLOUR, np.uint8) // 2

    def finish(self) -> bytes:
        """As a JPEG, with the borders of the regions."""
        shapes = [region.shape for region in self._regions.items] if self._regions else []
        for ring in shapely.get_rings(shapely.get_parts(shapes)):
            points = _fixed_point(shapely.get_coordinates(ring), self._scale, self.frame[:2])
            cv2.polylines(self.canvas, [points], False, REGION_COLOUR, 2, shift=_FRACTION_BITS)
        return jpeg(self.canvas)


def jpeg(pixels: np.ndarray) -> bytes:
    # Without chroma subsampling, which would smear lines one pixel wide.
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    options = [cv2.IMWRITE_JPEG_QUALITY, 85, *sampling]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def shrunk(pixels: np.ndarray, longest_side: int) -> np.ndarray:
    """A copy, shrunk by a whole factor, which is much the quickest."""
    factor = math.ceil(max(pixels.shape[:2]) / longest_side)
    across, down = (1 / min(factor, side) for side in pixels.shape[1::-1])
    return cv2.resize(pixels, None, fx=across, fy=down, interpolation=cv2.INTER_AREA)


def _around(regions: Regions, raster: Raster) -> tuple[Box, np.ndarray]:
    """The box that holds `regions`, and a picture of it in which only they were read."""
    bounds = shapely.bounds(shapely.get_parts(regions.union))
    bounds = np.clip(bounds + np.multiply(_AROUND_REGIONS, (-1, -1, 1, 1)), 0, raster.size * 2)
    longest = (bounds[:, 2:].max(axis=0) - bounds[:, :2].min(axis=0)).max()
    # Pyramids mostly step by four, and reading a level as it is stored is quickest.
    shrink = 4 ** max(0, math.ceil(math.log(longest / LONGEST_SIDE, 4)))
    size = max(1, round(raster.size[0] / shrink)), max(1, round(raster.size[1] / shrink))
    scale = np.tile(np.divide(size, raster.size), 2)
    boxes = np.hstack([np.floor((bounds * scale)[:, :2]), np.ceil((bounds * scale)[:, 2:])])
    boxes = np.minimum(boxes, size * 2).astype(int)
    (x, y), corner = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    canvas = np.full((corner[1] - y, corner[0] - x, 3), _UNREAD_GREY, np.uint8)
    for left, top, right, bottom in boxes.tolist():
        pixels = raster.read((left, top, right, bottom), size)
        canvas[top - y : bottom - y, left - x : right - x] = pixels
    left, top, right, bottom = np.rint((x, y, *corner) / scale).astype(int).tolist()
    return (left, top, right, bottom), canvas


def _fixed_point(points: np.ndarray, scale: float, origin: tuple[int, int]) -> np.ndarray:
    # OpenCV's coordinates count from a pixel's centre, and the outlines' from its corner.
    return (((points - origin) * scale - 0.5) * 2**_FRACTION_BITS).round().astype(np.int32)
