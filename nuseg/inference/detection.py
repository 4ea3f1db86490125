"""From a picture's windows to its nuclei, in the picture's own pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nuseg.data.pixels.slides import Box, Picture
from nuseg.inference.measurements import mean_stains, measure
from nuseg.inference.outlines import Outlines, trace
from nuseg.inference.tiling import TILE, WIDEST_NUCLEUS_UM, Tiling, Window
from nuseg.inference.workers import ordered_map
from nuseg.models.model import Model


@dataclass(frozen=True)
class Nuclei:
    """The nuclei that one window answers for, traced from `labels`, whose corner is `origin`.

    They are centred in the box `owned`.
    """

    outlines: Outlines
    measurements: np.ndarray
    labels: np.ndarray
    origin: tuple[int, int]
    owned: Box
    squares: int

    @property
    def centroids(self) -> np.ndarray:
        return self.measurements[:, :2]

    @property
    def areas(self) -> np.ndarray:
        return self.measurements[:, 2]

    @property
    def confidences(self) -> np.ndarray:
        return self.measurements[:, -1]

    def select(self, wanted: np.ndarray) -> Nuclei:
        """Those at which the bool (N,) `wanted` is set."""
        if wanted.all():
            return self
        outlines, measurements = self.outlines.select(wanted), self.measurements[wanted]
        return replace(self, outlines=outlines, measurements=measurements)

    def paint(self, canvas: np.ndarray, first_id: int) -> None:
        """Write them into the whole picture's (H, W) label map, numbered from `first_id`."""
        ids = np.zeros(self.labels.max(initial=0) + 1, canvas.dtype)
        ids[self.outlines.labels] = first_id + np.arange(len(self.outlines))
        numbered = ids.take(self.labels)
        place = canvas[self.origin[1] :, self.origin[0] :][: len(numbered), : numbered.shape[1]]
        np.maximum(place, numbered, out=place)


def detect(tiling: Tiling) -> Iterator[Nuclei]:
    """Every nucleus of the picture once, window by window in a fixed order, and none on ink."""
    with ordered_map(len(tiling.tissue_blocks)) as mapped:
        windows = tiling.windows(mapped(tiling.run_network, tiling.tissue_blocks))
        yield from mapped(partial(nuclei_in, tiling=tiling), windows)


def label_map(tiling: Tiling) -> np.ndarray:
    """The picture's nuclei as int32 (H, W), numbered from 1."""
    labels, count = np.zeros(tiling.raster.size[::-1], np.int32), 0
    for nuclei in detect(tiling):
        nuclei.paint(labels, count + 1)
        count += len(nuclei.outlines)
    return labels


def number_nuclei(model: Model, picture: Picture, tile: int = TILE) -> np.ndarray:
    """`segment` without its checks of the input, for pictures whose kind and scale are settled."""
    return label_map(Tiling(model, picture, tile))


def nuclei_in(window: Window, tiling: Tiling) -> Nuclei:
    labels = tiling.model.head.decode(window.maps, tiling.mpp)
    confidence = tiling.model.head.confidence(window.maps, labels)
    stains = mean_stains(window.pixels, labels)
    origin = window.box[:2]
    if tiling.size != tiling.raster.size:
        labels, origin = _at_full_resolution(labels, window, tiling)

    outlines = trace(labels, origin)
    least, greatest = outlines.bounds()
    scale = np.divide(tiling.size, tiling.raster.size)
    centre, extent = (least + greatest) / 2 * scale, (greatest - least) * scale
    owned = (centre >= window.owned[:2]) & (centre < window.owned[2:])
    outlines = outlines.select((owned & (extent * tiling.mpp <= WIDEST_NUCLEUS_UM)).all(axis=1))
    measurements = measure(
        outlines, stains[outlines.labels], confidence[outlines.labels], tiling.raster.mpp
    )
    box = tiling.in_own_pixels(window.owned)
    nuclei = Nuclei(outlines, measurements, labels, origin, box, window.squares)
    return nuclei.select(~tiling.tissue.is_spurious(nuclei.centroids))


def _at_full_resolution(
    labels: np.ndarray, window: Window, tiling: Tiling
) -> tuple[np.ndarray, tuple[int, int]]:
    """The label under the centre of each of the picture's own pixels, and their origin."""
    origin = []
    for axis, full, scaled in zip((1, 0), tiling.raster.size, tiling.size, strict=True):
        start, stop = window.box[1 - axis :: 2]
        under = (2 * np.arange(full) + 1) * scaled // (2 * full)
        first, last = np.searchsorted(under, (start, stop))
        labels = labels.take(under[first:last] - start, axis)
        origin.append(int(first))
    if tiling.size > tiling.raster.size:
        labels = _largest_pieces(labels)
    return labels, (origin[0], origin[1])


def _largest_pieces(labels: np.ndarray) -> np.ndarray:
    """Coarser pixels can break a nucleus at a thin neck, and a Polygon must be one piece."""
    from skimage.measure import label as connected_pieces

    pieces = connected_pieces(labels, connectivity=1)
    areas = np.bincount(pieces.ravel())
    owner = np.zeros(len(areas), labels.dtype)
    owner[pieces] = labels
    by_area = np.argsort(-areas, kind="stable")
    largest = by_area[np.unique(owner[by_area], return_index=True)[1]]
    kept = np.zeros_like(owner)
    kept[largest] = owner[largest]
    return kept.take(pieces)
