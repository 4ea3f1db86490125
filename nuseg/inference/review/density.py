"""A map of nuclei per mm², in colours that mean the same on every slide."""

import cv2
import numpy as np

from nuseg.data.pixels.slides import Box

DENSEST_PER_MM2 = 15_000
_SMOOTHING_UM = 25.0
_MOST_CELLS = 200
_OPAQUE_FROM_PER_MM2, _MOST_OPACITY = 600, 0.8
_COLOUR_MAP = cv2.COLORMAP_VIRIDIS
COLOURS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], _COLOUR_MAP)[:, 0, ::-1]


class DensityMap:
    """Of the box `frame` of a picture with `mpp` microns per pixel."""

    def __init__(self, frame: Box, mpp: float) -> None:
        self._corner, extent = frame[:2], np.subtract(frame[2:], frame[:2])
        cells = np.ceil(extent / max(_SMOOTHING_UM / 2 / mpp, extent.max() / _MOST_CELLS))
        self._cell, self._cell_um = extent / cells, extent / cells * mpp
        self._counts = np.zeros(cells[::-1].astype(int), np.float32)

    def add(self, centroids: np.ndarray) -> None:
        x, y = ((centroids - self._corner) / self._cell).astype(int).T
        np.add.at(self._counts, (y, x), 1)

    def per_mm2(self) -> np.ndarray:
        across, down = np.maximum(_SMOOTHING_UM / self._cell_um, 0.7).tolist()
        smooth = cv2.GaussianBlur(self._counts, (0, 0), across, None, down, cv2.BORDER_REFLECT)
        return smooth / self._cell_um.prod() * 1e6

    def drawn_on(self, thumbnail: np.ndarray) -> np.ndarray:
        """uint8 (h, w, 3): the frame's `thumbnail` in grey, and in colour where nuclei are."""
        density = cv2.resize(self.per_mm2().astype(np.float32), thumbnail.shape[1::-1])
        levels = cv2.convertScaleAbs(density, alpha=255 / DENSEST_PER_MM2)
        colours = cv2.cvtColor(cv2.applyColorMap(levels, _COLOUR_MAP), cv2.COLOR_BGR2RGB)
        grey = cv2.cvtColor(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        opacity = np.minimum(density / _OPAQUE_FROM_PER_MM2, 1) * _MOST_OPACITY
        return cv2.blendLinear(colours, grey, opacity, 1 - opacity)
