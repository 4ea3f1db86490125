"""Pictures of tissue with its nuclei drawn on."""

import cv2
import numpy as np

from nuseg.data.pixels.slides import Box, Raster
from nuseg.inference.outlines import Outlines

COLOUR = (0, 255, 0)
LONGEST_SIDE = 4000
# Shrunk further, an outline would hide its nucleus, so a dot marks it and close-ups are added.
LEAST_SCALE_FOR_OUTLINES = 0.45
MOST_CLOSE_UPS = 7
CLOSE_UP_SIDE = 512
_FRACTION_BITS = 4


def draw(
    canvas: np.ndarray, outlines: Outlines, scale: float = 1.0, origin: tuple[int, int] = (0, 0)
) -> None:
    """Draw on uint8 (h, w, 3), which shows the picture from `origin` on, `scale` times its size."""
    # OpenCV's coordinates count from a pixel's centre, and the outlines' from its corner.
    points = ((outlines.points - origin) * scale - 0.5) * 2**_FRACTION_BITS
    rings = np.split(points.round().astype(np.int32), outlines.rings[1:])[:-1]
    cv2.polylines(canvas, rings, False, COLOUR, shift=_FRACTION_BITS)


class Overlay:
    """A whole picture with its nuclei, built up window by window in bounded memory."""

    def __init__(self, raster: Raster) -> None:
        self._raster = raster
        self._canvas = raster.overview(LONGEST_SIDE)
        self._scale = max(self._canvas.shape[:2]) / max(raster.size)
        self._close_ups = int(np.clip(self._canvas.shape[1] // CLOSE_UP_SIDE, 3, MOST_CLOSE_UPS))
        self._densest: list[Outlines] = []

    def add(self, outlines: Outlines) -> None:
        if self._scale >= LEAST_SCALE_FOR_OUTLINES:
            draw(self._canvas, outlines, self._scale)
        elif len(outlines):
            last = np.subtract(self._canvas.shape[1::-1], 1)
            x, y = np.minimum(_centres(outlines) * self._scale, last).astype(int).T
            self._canvas[y, x] = self._canvas[y, x] // 2 + np.array(COLOUR, np.uint8) // 2
            self._densest = sorted([*self._densest, outlines], key=len)[-self._close_ups :]

    def jpeg(self) -> bytes:
        """The picture and, if it was shrunk too far for outlines, numbered close-ups below it."""
        sheet = self._canvas
        if self._densest:
            height, width = sheet.shape[:2]
            right = max(0, len(self._densest) * CLOSE_UP_SIDE - width)
            sheet = np.pad(sheet, ((0, CLOSE_UP_SIDE), (0, right), (0, 0)), constant_values=255)
            for index, outlines in enumerate(self._densest):
                box = self._close_up_box(outlines)
                close_up = self._raster.region(box)
                draw(close_up, outlines, origin=box[:2])
                left = index * CLOSE_UP_SIDE
                sheet[height:, left:][: len(close_up), : close_up.shape[1]] = close_up
                _frame(sheet, (left, height, left + CLOSE_UP_SIDE, len(sheet)), index + 1)
                _frame(sheet, tuple(round(edge * self._scale) for edge in box), index + 1)
        # Without chroma subsampling, which would smear lines one pixel wide.
        sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
        options = [cv2.IMWRITE_JPEG_QUALITY, 85, *sampling]
        return cv2.imencode(".jpg", cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR), options)[1].tobytes()

    def _close_up_box(self, outlines: Outlines) -> Box:
        centres = _centres(outlines)
        middle = centres[np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin()]
        farthest = np.maximum(np.subtract(self._raster.size, CLOSE_UP_SIDE), 0)
        left, top = np.clip(middle - CLOSE_UP_SIDE // 2, 0, farthest).tolist()
        width, height = self._raster.size
        return left, top, min(width, left + CLOSE_UP_SIDE), min(height, top + CLOSE_UP_SIDE)


def _centres(outlines: Outlines) -> np.ndarray:
    return np.add(*outlines.bounds()) // 2


def _frame(sheet: np.ndarray, box: tuple[int, ...], number: int) -> None:
    black = (0, 0, 0)
    cv2.rectangle(sheet, box[:2], box[2:], black, 3)
    for colour, thickness in ((255, 255, 255), 8), (black, 2):
        corner = box[0] + 8, box[1] + 40
        cv2.putText(sheet, str(number), corner, cv2.FONT_HERSHEY_SIMPLEX, 1.3, colour, thickness)
