"""Labelled tiles from a slide or an image of which only a few areas were outlined."""

from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from nuseg.data.labels.annotations import read_outlines
from nuseg.data.labels.masks import renumber
from nuseg.data.labels.rasterising import Outline, boxes_of, rasterise
from nuseg.data.labels.reading import is_outline_file
from nuseg.data.pixels.images import is_slide
from nuseg.data.pixels.slides import Box
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import Sample, evenly_spread
from nuseg.errors import NusegError

SIDE = 512


def is_labelled_in_part(sample: Sample) -> bool:
    """A slide with labels, or an image whose outlines lie in regions that were drawn for them."""
    if not sample.mask or not is_outline_file(sample.mask):
        return False
    if is_slide(sample.image):
        return True
    outlines = read_outlines(sample.mask)
    if not outlines.regions:
        return False
    centres = boxes_of(outlines.nuclei).reshape(-1, 2, 2).mean(1)
    enclosed = np.zeros(len(centres), bool)
    for first, last in boxes_of([r.outline for r in outlines.regions]).reshape(-1, 2, 2):
        enclosed |= ((first <= centres) & (centres <= last)).all(1)
    # Among outlines all over the image, one that passes for a region is a clump or a slip.
    return bool(enclosed.mean() > 0.5)


def labelled_slide_tiles(
    sample: Sample, mpp: float | None, most: int = 200
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Up to `most` pairs of uint8 (h, w, 3) pixels and int32 ids at `mpp`, each with a nucleus.

    Tissue that nobody looked at must not be learnt as background. So tiles come from the regions
    drawn around the nuclei, with whatever lies outside made glass. Without regions, a tile is cut
    down to the nuclei that it holds.
    """
    assert sample.mask is not None
    outlines = read_outlines(sample.mask)
    regions = [region.outline for region in outlines.regions]
    if not outlines.nuclei:
        return
    with open_raster(sample.image, sample.mpp) as slide:
        size = slide.size_at(mpp)
        scale = size[0] / slide.size[0]
        nuclei = _boxes(outlines.nuclei, scale, size)
        areas = _boxes(regions, scale, size) if outlines.regions else [_around(nuclei)]
        cells = [cell for area in areas for cell in _occupied_cells(area, nuclei)]
        if not cells:
            raise _outside(sample.mask, sample.image)
        for box in evenly_spread(cells, most):
            near = np.flatnonzero(((nuclei[:, :2] < box[2:]) & (nuclei[:, 2:] > box[:2])).all(1))
            if not outlines.regions:
                box = _around(nuclei[near].clip(box[:2] * 2, box[2:] * 2))
            image = slide.region(box, mpp)
            canvas = (image.shape, (box[0] / scale, box[1] / scale), scale)
            labels = rasterise([outlines.nuclei[nucleus] for nucleus in near], *canvas)
            if outlines.regions:
                image = image.copy()
                image[(rasterise(regions, *canvas) == 0) & (labels == 0)] = 255
            yield image, renumber(labels)


def _boxes(outlines: list[Outline], scale: float, size: tuple[int, int]) -> np.ndarray:
    """int (n, 4): left, top, right and bottom in scaled pixels, within the slide."""
    corners = boxes_of(outlines).reshape(-1, 2, 2) * scale
    return (
        np.hstack([np.floor(corners[:, 0]), np.ceil(corners[:, 1])]).clip(0, size * 2).astype(int)
    )


def _around(boxes: np.ndarray) -> Box:
    (left, top), (right, bottom) = boxes[:, :2].min(0).tolist(), boxes[:, 2:].max(0).tolist()
    return left, top, right, bottom


def _occupied_cells(area: Box, nuclei: np.ndarray) -> list[Box]:
    """`area` cut into equal cells of at most SIDE pixels, less those with no nucleus's centre."""
    left, top, right, bottom = area
    visible = nuclei[(nuclei[:, 2:] > nuclei[:, :2]).all(1)]
    if left >= right or top >= bottom:
        return []
    columns, rows = (
        np.linspace(start, stop, -((start - stop) // SIDE) + 1).astype(int).tolist()
        for start, stop in ((left, right), (top, bottom))
    )
    counts = np.histogramdd((visible[:, :2] + visible[:, 2:]) / 2, bins=(columns, rows))[0]
    cells = product(pairwise(columns), pairwise(rows))
    return [
        (x0, y0, x1, y1)
        for ((x0, x1), (y0, y1)), count in zip(cells, counts.flat, strict=True)
        if count
    ]


def _outside(mask: Path, slide: Path) -> NusegError:
    return NusegError(
        f"The outlines in {mask} lie outside {slide}. "
        "Export them in this slide's full-resolution pixel coordinates."
    )
