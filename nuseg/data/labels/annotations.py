"""Nuclei drawn as polygons, in QuPath's GeoJSON or Aperio's XML."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from nuseg.data.pixels.decoding import MAX_PIXELS, reading, too_large
from nuseg.errors import NusegError

MAX_BYTES = 500_000_000
# MoNuSeg names its files by TCGA barcode, and counts pixels from 1 as MATLAB does.
_MONUSEG_STEM = re.compile(r"TCGA-\w\w-\w{4}-\d\d[A-Z]-\d\d-[A-Z]{2}\w")
# A drawn shape this many times larger than one inside it marks an area, and is no nucleus.
_REGION_AREA_RATIO = 10
_LARGE_NUCLEUS_PIXELS = 2_500
_APERIO_ELLIPSE = "2"
_APERIO_SHAPES = ("0", "1", _APERIO_ELLIPSE)  # The other types are arrows, rulers and points.

Outline = list[np.ndarray]
"""Rings of (x, y) vertices. A point is inside when an odd number of them surround it."""


@dataclass(frozen=True)
class Annotations:
    """`regions` are the shapes drawn around groups of nuclei. Pixel (0, 0) spans 0 to 1."""

    nuclei: list[Outline]
    regions: list[Outline]


def read_outlines(path: Path) -> Annotations:
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise NusegError(
                f"{path} is past the limit of {MAX_BYTES // 10**6} MB for outlines. "
                "Export fewer objects, or leave out their measurements."
            )
        if path.suffix.lower() == ".xml":
            shapes = list(_aperio_shapes(path))
        else:
            shapes = list(_geojson_shapes(json.loads(path.read_bytes()), path))
        shapes = [(outline, drawn) for outline, drawn in shapes if outline]
        if not all(np.abs(ring).max() < 1e9 for outline, _ in shapes for ring in outline):
            raise ValueError("a coordinate is not a position in an image")
    outlines = [outline for outline, _ in shapes]
    regions = _regions(outlines, [drawn for _, drawn in shapes])
    return Annotations(
        nuclei=[outline for index, outline in enumerate(outlines) if index not in regions],
        regions=[outlines[index] for index in sorted(regions)],
    )


def draw_file(path: Path, shape: tuple[int, ...] | None) -> np.ndarray:
    """The file's nuclei on an image of `shape`, or on their own extent."""
    nuclei = read_outlines(path).nuclei
    if shape is None:
        corners = [ring.max(axis=0) for outline in nuclei for ring in outline]
        width, height = np.ceil(np.max([(1, 1), *corners], axis=0))
        shape = (int(height), int(width))
    if shape[0] * shape[1] > MAX_PIXELS:
        raise too_large(path)
    labels = rasterise(nuclei, shape)
    outside = sum(
        bool((box[1] < 0).any() or (box[0] > shape[1::-1]).any()) for box in map(bounds, nuclei)
    )
    if outside > len(nuclei) / 4:
        raise NusegError(
            f"{outside} of the {len(nuclei)} outlines in {path} lie outside its image of "
            f"{shape[1]} x {shape[0]} pixels. Export them in this image's own pixel coordinates."
        )
    return labels


def bounds(outline: Outline) -> np.ndarray:
    """[[left, top], [right, bottom]]."""
    vertices = np.concatenate(outline)
    return np.array([vertices.min(axis=0), vertices.max(axis=0)])


def rasterise(
    outlines: Sequence[Outline],
    shape: tuple[int, ...],
    origin: tuple[float, float] = (0, 0),
    scale: float = 1.0,
) -> np.ndarray:
    """Give outline i the id i + 1 at each pixel whose centre it holds; later outlines lie on top.

    The canvas starts at `origin`, (x, y) in the outlines' units, and has `scale` pixels per unit.
    """
    labels = np.zeros(shape[:2], np.int32)
    for index, outline in enumerate(outlines, start=1):
        # Shifted so that pixel centres fall on whole numbers.
        rings = [(ring - origin) * scale - 0.5 for ring in outline]
        (left, top), (right, bottom) = (
            (np.floor(bounds(rings)) + 1).clip(0, shape[1::-1]).astype(int)
        )
        if left < right and top < bottom:
            inside = _fill([ring - (left, top) for ring in rings], bottom - top, right - left)
            labels[top:bottom, left:right][inside] = index
    return labels


def _fill(rings: Outline, height: int, width: int) -> np.ndarray:
    """Scan-line fill. A point on a right or lower edge is inside, as in MATLAB's poly2mask."""
    x0, y0 = np.concatenate(rings).T
    x1, y1 = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]).T
    first, stop = (
        (np.floor([np.minimum(y0, y1), np.maximum(y0, y1)]) + 1).clip(0, height).astype(int)
    )
    crossed = stop - first
    edge = np.repeat(np.arange(len(x0)), crossed)
    row = np.arange(len(edge)) - (np.cumsum(crossed) - crossed - first)[edge]
    x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    flips = np.zeros((height, width + 1), bool)
    np.logical_xor.at(flips, (row, (np.floor(x) + 1).clip(0, width).astype(int)), True)
    return np.logical_xor.accumulate(flips[:, :-1], axis=1)


def _geojson_shapes(node: Any, path: Path) -> Iterator[tuple[Outline, bool]]:
    """Each shape, and whether it may be a region rather than a nucleus."""
    if isinstance(node, list):
        for item in node:
            yield from _geojson_shapes(item, path)
    elif not isinstance(node, dict) or "type" not in node:
        raise NusegError(f"{path} is JSON but not GeoJSON. Export the objects from QuPath.")
    elif node["type"] == "FeatureCollection":
        yield from _geojson_shapes(node["features"], path)
    else:
        properties = node.get("properties") or {}
        # Older releases of QuPath give the kind as `object_type`, or as an id: PathCellObject.
        named = properties.get("objectType") or properties.get("object_type")
        kind = str(named or node.get("id")).lower().removeprefix("path").removesuffix("object")
        if kind in ("tile", "tmacore", "tma_core", "root"):
            return
        geometry = node.get("geometry") if node["type"] == "Feature" else node
        nucleus = node.get("nucleusGeometry")
        polygons = list(_polygons(nucleus if nucleus or kind == "cell" else geometry))
        if kind == "annotation":  # Merging annotations puts many nuclei in one MultiPolygon.
            yield from ((polygon, True) for polygon in polygons)
        else:
            detected = kind in ("detection", "cell")
            yield [ring for polygon in polygons for ring in polygon], not detected


def _polygons(geometry: dict[str, Any] | None) -> Iterator[Outline]:
    match geometry:
        case {"type": "Polygon", "coordinates": rings}:
            yield [np.array(ring, float)[:, :2] for ring in rings if len(ring) >= 3]
        case {"type": "MultiPolygon", "coordinates": polygons}:
            for rings in polygons:
                yield from _polygons({"type": "Polygon", "coordinates": rings})
        case {"type": "GeometryCollection", "geometries": geometries}:
            for part in geometries:
                yield from _polygons(part)


def _aperio_shapes(path: Path) -> Iterator[tuple[Outline, bool]]:
    root = ElementTree.parse(path).getroot()
    if root.tag != "Annotations":
        raise NusegError(
            f"{path} is not Aperio XML: it starts with <{root.tag}>, not <Annotations>. "
            "Export the nuclei as Aperio XML, QuPath GeoJSON or a mask image."
        )
    is_monuseg = bool(_MONUSEG_STEM.fullmatch(path.stem))
    for layer in root.iter("Annotation"):
        outlines: list[Outline] = []
        holes = []
        for region in layer.iter("Region"):
            ring = _aperio_ring(region) - (0.5 if is_monuseg else 0)
            if len(ring) < 3:
                continue
            if region.get("NegativeROA") == "1":
                holes.append(ring)
            else:
                outlines.append([ring])
        _cut_holes(outlines, holes)
        yield from ((outline, not is_monuseg) for outline in outlines)


def _aperio_ring(region: ElementTree.Element) -> np.ndarray:
    kind = region.get("Type", "0")
    vertices = region.iter("Vertex") if kind in _APERIO_SHAPES else ()
    # ImageScope writes decimals in the computer's locale.
    ring = np.array(
        [[float(vertex.attrib[axis].replace(",", ".")) for axis in "XY"] for vertex in vertices]
    )
    if kind == _APERIO_ELLIPSE and len(ring) == 2:  # Two corners of its box.
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return ring.mean(axis=0) + circle * (ring[1] - ring[0]) / 2
    return ring


def _cut_holes(outlines: list[Outline], holes: list[np.ndarray]) -> None:
    """Give each hole to the smallest outline that surrounds it."""
    if not holes or not outlines:
        return
    import shapely

    tree = shapely.STRtree([shapely.Polygon(outline[0]) for outline in outlines])
    for hole in holes:
        around = tree.query(shapely.Point(hole.mean(axis=0)), predicate="within")
        if around.size:
            outlines[around[shapely.area(tree.geometries[around]).argmin()]].append(hole)


def _regions(outlines: list[Outline], candidates: list[bool]) -> set[int]:
    """The candidates that surround a much smaller shape, or several shapes."""
    if not any(candidates):
        return set()
    import shapely

    shapes = shapely.make_valid(
        [shapely.Polygon(rings[0], rings[1:]) for rings in outlines], method="structure"
    )
    areas = shapely.area(shapes)
    outer, inner = shapely.STRtree(shapely.centroid(shapes)).query(shapes, predicate="contains")
    much_smaller = areas[outer] > _REGION_AREA_RATIO * areas[inner]
    # A slip of the pen inside a nucleus does not make it a region.
    substantial = areas[inner] > np.median(areas) / _REGION_AREA_RATIO
    oversized = areas[outer] > _LARGE_NUCLEUS_PIXELS
    return {int(i) for i in outer[much_smaller & (substantial | oversized)] if candidates[i]}
