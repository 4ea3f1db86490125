"""What each shape in a file of outlines stands for: a nucleus, a region, or a part to ignore."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import islice
from pathlib import Path

import numpy as np

from nuseg.data.histology import USUAL_MPP
from nuseg.data.labels.outline_files import MAX_BYTES, Shape, past_the_limit, shapes_in
from nuseg.data.labels.rasterising import Outline, areas_of, boxes_of
from nuseg.data.pixels.decoding import reading
from nuseg.errors import NusegError

# For GeoJSON of which only a part is kept.
MAX_STREAMED_BYTES = 5_000_000_000
_WIDEST_NUCLEUS_MICRONS = 60
# A shape this many times the typical one's area is large, and one as many times smaller a slip.
_AREA_RATIO = 10


class Claim(Enum):
    """How firmly a region's drawer said that every nucleus in it is outlined."""

    DECLARED = auto()  # It has the class Region*, and no regions in it hold most of its nuclei.
    IMPLIED = auto()  # It has no class, and was drawn around outlines.
    NONE = auto()  # Its class is one of tissue, or there is another region inside it.


@dataclass(frozen=True)
class Region:
    """`inner` are the regions inside it."""

    outline: Outline
    claim: Claim
    inner: list[Outline] = field(default_factory=list)


@dataclass(frozen=True)
class Annotations:
    """`are_detections` where a program found all the nuclei, and so left none out for later."""

    nuclei: list[Outline]
    regions: list[Region]
    ignored: list[Outline]
    are_detections: bool


def read_outlines(
    path: Path,
    mpp: float | None = None,
    offset: tuple[int, int] = (0, 0),
    near: np.ndarray | None = None,
) -> Annotations:
    """With `near`, (n, 4) boxes, only the shapes that reach into one of them are kept."""
    is_streamed = near is not None and path.suffix.lower().endswith("json")
    most_bytes = MAX_STREAMED_BYTES if is_streamed else MAX_BYTES
    with reading(path):
        if path.stat().st_size > most_bytes:
            raise past_the_limit(path, most_bytes)
        shapes = list(_within(shapes_in(path, offset), near))
    ignored = [shape.outline for shape in shapes if _is_ignored(shape)]
    shapes = [shape for shape in shapes if not _is_ignored(shape)]
    if all(shape.is_nucleus for shape in shapes) and not any(map(_is_declared, shapes)):
        return Annotations([shape.outline for shape in shapes], [], ignored, bool(shapes))
    found = _tell_apart(_without_twins(shapes), path, mpp or USUAL_MPP)
    return replace(found, ignored=ignored + found.ignored)


def is_ignored(classification: str, name: str) -> bool:
    """QuPath measures no class that ends in an asterisk, but draws regions with its `Region*`."""
    classes = [part.strip().lower() for part in classification.split(":")]
    is_starred = any(part.endswith("*") and part != "region*" for part in classes)
    return is_starred or "ignore" in classes or name.lower() == "ignore*"


def _within(shapes: Iterable[Shape], near: np.ndarray | None) -> Iterator[Shape]:
    shapes = iter(shapes)
    while batch := list(islice(shapes, 1_000)):
        boxes = boxes_of([shape.outline for shape in batch])[:, None]
        if not (np.abs(boxes) < 1e9).all():
            raise ValueError("a coordinate is not a position in an image")
        if near is None:
            yield from batch
        else:
            reach = (boxes[..., :2] <= near[:, 2:]) & (boxes[..., 2:] >= near[:, :2])
            yield from (batch[index] for index in np.unique(np.nonzero(reach.all(axis=2))[0]))


def _is_declared(shape: Shape) -> bool:
    return shape.group.lower() in ("region*", "region") or shape.name.lower() == "region*"


def _is_ignored(shape: Shape) -> bool:
    return is_ignored(shape.group, shape.name) and not _is_declared(shape)


def _without_twins(shapes: list[Shape]) -> list[Shape]:
    """A detection that someone also drew, at an IoU above a half, gives way to the drawing."""
    import shapely

    is_found = np.array([shape.is_nucleus for shape in shapes])
    if not is_found.any():
        return shapes
    shells = _shells([shape.outline for shape in shapes])
    found, drawn = np.flatnonzero(is_found), np.flatnonzero(~is_found)
    pairs = shapely.STRtree(shells[found]).query(shells[drawn])
    ours, theirs, areas = drawn[pairs[0]], found[pairs[1]], shapely.area(shells)
    # A region holds thousands of detections, and is the twin of none.
    alike = areas[ours] < 2 * areas[theirs]
    ours, theirs = ours[alike], theirs[alike]
    shared = shapely.area(shapely.intersection(shells[ours], shells[theirs]))
    twins = set(theirs[3 * shared > areas[ours] + areas[theirs]].tolist())
    return [shape for index, shape in enumerate(shapes) if index not in twins]


def _tell_apart(shapes: list[Shape], path: Path, mpp: float) -> Annotations:
    """Nuclei and regions. An outline of tissue that holds no nucleus is ignored."""
    outlines = [shape.outline for shape in shapes]
    areas, boxes = areas_of(outlines), boxes_of(outlines)
    declared = np.array(list(map(_is_declared, shapes)))
    drawn = ~np.array([shape.is_nucleus for shape in shapes]) & ~declared
    outer, inner = _nested(outlines, np.flatnonzero(drawn | declared), areas, boxes)

    innermost = np.setdiff1d(np.flatnonzero(~declared), outer)
    typical = np.quantile(areas[innermost], 0.5, method="lower") if innermost.size else np.inf
    held = np.bincount(outer[areas[inner] > typical / _AREA_RATIO], minlength=len(shapes))
    large = areas > _AREA_RATIO * typical
    sides = boxes[:, 2:] - boxes[:, :2]
    is_box = areas > 0.999 * sides.prod(axis=1)
    is_region = declared | drawn & (large & (held > 0) | is_box & (held > 1))

    widths = 2 * np.sqrt(areas / np.pi) * mpp
    unlike_nucleus = (widths > _WIDEST_NUCLEUS_MICRONS) | large & is_box
    of_nuclei = {shapes[index].group for index in np.flatnonzero(~large & ~unlike_nucleus)}
    of_tissue = np.array([bool(s.group) and s.group not in of_nuclei for s in shapes])
    empty = drawn & ~is_region & (unlike_nucleus | large & of_tissue)
    if (unclear := empty & np.array([not shape.group for shape in shapes])).any():
        raise NusegError(
            f"{path} has a shape about {widths[unclear].max():.0f} µm across with no nuclei "
            "outlined inside it, which is too large for a nucleus. Give it the class Region* if it "
            "holds none, or outline those in it, or remove it."
        )

    regions = []
    for index in np.flatnonzero(is_region):
        within = inner[(outer == index) & is_region[inner]]
        if declared[index] and 2 * held[within].sum() <= held[index]:
            claim = Claim.DECLARED
        else:
            claim = Claim.NONE if shapes[index].group or within.size else Claim.IMPLIED
        regions.append(Region(outlines[index], claim, [outlines[other] for other in within]))
    nuclei, ignored = (
        [outlines[index] for index in np.flatnonzero(some)] for some in (~is_region & ~empty, empty)
    )
    return Annotations(nuclei, regions, ignored, are_detections=False)


def _shells(outlines: list[Outline]) -> np.ndarray:
    """Valid polygons, without their holes."""
    import shapely

    return shapely.make_valid([shapely.Polygon(rings[0]) for rings in outlines], method="structure")


def _nested(
    outlines: list[Outline], candidates: np.ndarray, areas: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each of `candidates` that holds the centre of a shape of under half its area, and that."""
    import shapely

    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    centres = shapely.STRtree(shapely.points(middles))
    found, inner = centres.query(_shells([outlines[index] for index in candidates]), "contains")
    outer = candidates[found]
    smaller = areas[outer] > 2 * areas[inner]
    return outer[smaller], inner[smaller]
