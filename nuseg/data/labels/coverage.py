"""Which part of an image its outlines label, since an unmarked nucleus is not background."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from nuseg.data.labels.annotations import Annotations, Claim, Region
from nuseg.data.labels.drawings import Labels, Outlined, Size, cells_of, diameter_of, geometry_of
from nuseg.data.labels.rasterising import Outline, boxes_of, covered
from nuseg.data.samples import MaskKind, evenly_spread

if TYPE_CHECKING:
    from nuseg.data.pixels.slides import Raster

# The share of nuclei that may seem unmarked in a finished area. It is lower where nobody said so.
MOST_UNMARKED = {Claim.IMPLIED: 2 / 3, Claim.NONE: 0.3}
# Without a picture, an area is covered when this much of it is within two diameters of an outline.
_LEAST_REACHED = 0.75
# Areas are judged at a scale where a nucleus is this many pixels wide, in up to so many windows.
_DIAMETER, _WINDOW, _MOST_WINDOWS = 8, 256, 25
# Colour tells nothing unless the outlined pixels stand out by this many standard deviations.
_LEAST_CONTRAST = 1.2
_NEIGHBOURS = np.ones((3, 3), np.uint8)

Window = tuple[tuple[int, int, int, int], np.ndarray, np.ndarray]
"""A box at the scale of judging, its pixels that lie in nuclei, and those that are to be judged."""


def settle(
    found: Annotations, size: Size, kind: MaskKind | None, raster: Raster | None
) -> Outlined:
    """The finished regions, or else all of the image if it is finished, or else the outlines."""
    everything = Outlined(size, found.nuclei)
    regions: list[Outline] | None = None
    if kind != "complete":
        finished = (r for r in found.regions if _is_finished(r, everything, found.ignored, raster))
        regions = [region.outline for region in finished]
    if regions == [] and kind != "partial":
        claim = Claim.IMPLIED if found.are_detections else Claim.NONE
        frame = Region([np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size], claim)
        verdict = _is_finished(frame, everything, found.ignored, raster)
        regions = None if verdict else []
        everything = replace(everything, is_doubtful=verdict is None)
    if regions and _cover_all(regions, size):
        regions = None
    if not regions and not found.ignored:
        return replace(everything, regions=regions)

    centres = (everything.boxes[:, :2] + everything.boxes[:, 2:]) / 2
    counts = ~_holding(found.ignored, centres) & (_holding(regions, centres) if regions else True)
    nuclei, stray = ([found.nuclei[i] for i in np.flatnonzero(some)] for some in (counts, ~counts))
    return replace(everything, nuclei=nuclei, regions=regions, ignored=found.ignored, stray=stray)


def unmarked_share(labels: Labels, raster: Raster) -> float | None:
    """How much of what looks like the labelled nuclei is unmarked; None if looks tell nothing."""
    size = _judging_size(labels)
    return _unmarked_share(list(_windows(labels, size, None, [])), labels, size, raster)


def _is_finished(
    region: Region, labels: Outlined, ignored: list[Outline], raster: Raster | None
) -> bool | None:
    """None if there is no telling."""
    if region.claim is Claim.DECLARED or not labels.nuclei:
        return region.claim is Claim.DECLARED or None
    if region.claim is Claim.IMPLIED and not raster:
        return True
    import cv2

    size = _judging_size(labels)
    windows = list(_windows(labels, size, region.outline, [*region.inner, *ignored]))
    if raster and (share := _unmarked_share(windows, labels, size, raster)) is not None:
        return share <= MOST_UNMARKED[region.claim]
    reach = 2 * diameter_of(labels.nucleus_areas()) * size[0] / labels.size[0]
    reached = [
        cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, 3)[judged] < reach
        for _, marked, judged in windows
    ]
    enough = sum(map(np.count_nonzero, reached)) > _LEAST_REACHED * sum(map(len, reached))
    return region.claim is Claim.IMPLIED or enough or None


def _cover_all(regions: list[Outline], size: Size) -> bool:
    import shapely

    return shapely.union_all(list(map(geometry_of, regions))).covers(shapely.box(0, 0, *size))


def _judging_size(labels: Labels) -> Size:
    scale = _DIAMETER / max(_DIAMETER, diameter_of(labels.nucleus_areas()))
    return max(1, round(labels.size[0] * scale)), max(1, round(labels.size[1] * scale))


def _windows(
    labels: Labels, size: Size, area: Outline | None, less: list[Outline]
) -> Iterator[Window]:
    scale = np.divide(size, labels.size)
    extent = boxes_of([area])[0] * np.tile(scale, 2) if area else np.array([0, 0, *size])
    for box in evenly_spread(cells_of(extent, size, _WINDOW), _MOST_WINDOWS):
        ids = labels.draw(box, size)
        canvas = (ids.shape, box[:2] / scale, scale)
        judged = covered([area], *canvas) if area else ids >= 0
        yield box, ids > 0, judged & ~covered(less, *canvas)


def _unmarked_share(
    windows: list[Window], labels: Labels, size: Size, raster: Raster
) -> float | None:
    """Fisher's discriminant says what an outlined nucleus looks like, whatever the stain."""
    import cv2

    if not any(marked.any() for _, marked, _ in windows) and isinstance(labels, Outlined):
        # In a large area the windows may miss every outline, so one more is put on some.
        centre = labels.boxes[len(labels.boxes) // 2, :2] * size[0] / labels.size[0]
        around = np.tile(centre, 2) + np.array([-1, -1, 1, 1]) * (_WINDOW // 2 - 1)
        for box in cells_of(around, size, _WINDOW):
            marked = labels.draw(box, size) > 0
            windows = [*windows, (box, marked, np.zeros_like(marked))]
    seen = [
        (
            cv2.blur(raster.read(box, size).astype(np.float32), (3, 3)),
            marked,
            judged,
            cv2.dilate(marked.view(np.uint8), _NEIGHBOURS) == 0,
        )
        for box, marked, judged in windows
    ]
    none = [np.empty((0, 3))]
    nuclei = np.concatenate(none + [pixels[marked] for pixels, marked, _, _ in seen])
    rest = np.concatenate(none + [pixels[judged & apart] for pixels, _, judged, apart in seen])
    if min(len(nuclei), len(rest)) < 2:
        return None
    spread = np.cov(nuclei.T) + np.cov(rest.T) + np.eye(3)
    axis = np.linalg.solve(spread, nuclei.mean(axis=0) - rest.mean(axis=0))
    # Less a hair, or rounding would decide for nuclei of one flat colour.
    typical = np.median(nuclei @ axis) - 1e-6
    # The deviation is taken on the far side, which unmarked nuclei do not widen.
    far, middle = np.percentile(rest @ axis, (16, 50))
    if typical - middle <= _LEAST_CONTRAST * (middle - far):
        return None
    missed = found = 0
    for pixels, marked, judged, apart in seen:
        alike = (pixels @ axis >= typical).view(np.uint8)
        solid = cv2.morphologyEx(alike, cv2.MORPH_OPEN, _NEIGHBOURS).view(bool) & judged
        missed += int(np.count_nonzero(solid & apart))
        found += int(np.count_nonzero(solid & marked))
    return missed / (missed + found) if missed + found else None


def _holding(areas: list[Outline], points: np.ndarray) -> np.ndarray:
    """bool (n,): which of the (n, 2) `points` lie in one of `areas`."""
    import shapely

    tree = shapely.STRtree(shapely.points(points))
    held = np.zeros(len(points), bool)
    for rings in areas:
        held[tree.query(geometry_of(rings), "intersects")] = True
    return held
