"""The polygons in QuPath's GeoJSON, Aperio's and ASAP's XML, and ImageJ's ROIs."""

import codecs
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

import numpy as np

from nuseg.data.labels.rasterising import Outline
from nuseg.errors import NusegError
from nuseg.support.litter import is_litter

MAX_BYTES = 500_000_000
# MoNuSeg names its files by TCGA barcode, and counts pixels from 1 as MATLAB does.
_MONUSEG_STEM = re.compile(r"TCGA-\w\w-\w{4}-\d\d[A-Z]-\d\d-[A-Z]{2}\w")
_APERIO_ELLIPSE = "2"
_APERIO_SHAPES = ("0", "1", _APERIO_ELLIPSE)  # The other types are arrows, rulers and points.
_ASAP_SHAPES = ("Polygon", "Rectangle", "Spline")


@dataclass(frozen=True, slots=True)
class Shape:
    """`group` is its class, layer or group. `is_nucleus` where the format itself says so."""

    outline: Outline
    group: str = ""
    name: str = ""
    is_nucleus: bool = False


def shapes_in(path: Path, offset: tuple[int, int] = (0, 0)) -> Iterator[Shape]:
    """In the file's order. `offset` is a slide's bounds box, which only ASAP does not subtract."""
    match path.suffix.lower():
        case ".zip" | ".roi":
            shapes = _imagej_shapes(path)
        case ".xml":
            shapes = _xml_shapes(path, offset)
        case _:
            shapes = _geojson_shapes(_geojson_objects(path), path)
    return (shape for shape in shapes if shape.outline)


def past_the_limit(path: Path, most_bytes: int) -> NusegError:
    return NusegError(
        f"{path} is past the limit of {most_bytes // 10**6:,} MB for outlines. "
        "Export fewer objects, or leave out their measurements."
    )


def _geojson_objects(path: Path) -> Iterator[Any]:
    """One feature at a time, since as Python objects a slide's would take ten times its file."""
    import ijson

    with path.open("rb") as file:
        start = len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8)
        done = 0
        try:
            for items in ("features.item", "item"):
                file.seek(start)
                for node in ijson.items(file, items, use_float=True):
                    yield node
                    done += 1
                if done:
                    return
        except ijson.JSONError:
            # Python writes a missing measurement as NaN, which only its own parser reads.
            if path.stat().st_size > MAX_BYTES:
                raise
    whole = json.loads(path.read_bytes())
    yield (whole["features"] if isinstance(whole, dict) else whole)[done:] if done else whole


def _geojson_shapes(nodes: Iterable[Any], path: Path) -> Iterator[Shape]:
    for node in nodes:
        match node:
            case {"type": "FeatureCollection", "features": inner} | [*inner]:
                yield from _geojson_shapes(inner, path)
            case {"type": "Feature"}:
                yield from _feature_shapes(node)
                children = (node.get("properties") or {}).get("childObjects") or ()
                yield from _geojson_shapes(children, path)
            case {"type": _}:
                yield from _feature_shapes({"geometry": node})
            case _:
                raise NusegError(f"{path} is JSON but not GeoJSON. Export the objects from QuPath.")


def _feature_shapes(feature: dict[str, Any]) -> Iterator[Shape]:
    properties = feature.get("properties") or {}
    # Older releases of QuPath give the kind as `object_type`, or as an id: PathCellObject.
    named = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    kind = str(named).lower().removeprefix("path").removesuffix("object")
    if kind in ("tile", "tmacore", "tma_core", "root"):
        return
    match properties.get("classification"):
        case {"name": group} | (str() as group):
            pass
        case {"names": [*parents, last]}:  # A class derived from Ignore* or Region* is one too.
            group = next((name for name in parents if name.endswith("*")), last)
        case _:
            group = ""
    nucleus = feature.get("nucleusGeometry")
    parts = list(_polygons(nucleus if nucleus or kind == "cell" else feature.get("geometry")))
    # Merging annotations puts many nuclei in one MultiPolygon.
    is_nucleus = kind in ("detection", "cell")
    for outline in [[ring for part in parts for ring in part]] if is_nucleus else parts:
        name = str(properties.get("name") or "")
        yield Shape(outline, str(group), name, is_nucleus)


def _polygons(geometry: dict[str, Any] | None) -> Iterator[Outline]:
    match geometry:
        case {"type": "Polygon", "coordinates": rings}:
            yield [np.array(ring, float)[:, (0, 1)] for ring in rings if len(ring) >= 3]
        case {"type": "MultiPolygon", "coordinates": polygons}:
            for rings in polygons:
                yield from _polygons({"type": "Polygon", "coordinates": rings})
        case {"type": "GeometryCollection", "geometries": geometries}:
            for part in geometries:
                yield from _polygons(part)


class _Element(NamedTuple):
    """`points` has the attributes of the vertices that follow it."""

    tag: str
    attributes: dict[str, str]
    points: list[dict[str, str]]


def _xml_shapes(path: Path, offset: tuple[int, int]) -> Iterator[Shape]:
    elements: list[_Element] = []

    # Building a tree of the vertices would take longer than all the rest of scoring an image.
    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag in ("Vertex", "Coordinate"):
            elements[-1].points.append(attributes)
        elif tag in ("Annotation", "Region") or not elements:
            elements.append(_Element(tag, attributes, []))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with path.open("rb") as file:
        parser.ParseFile(file)
    root, *inner = elements
    if root.tag == "Annotations":
        return _aperio_shapes(inner, is_monuseg=bool(_MONUSEG_STEM.fullmatch(path.stem)))
    if root.tag == "ASAP_Annotations":
        return _asap_shapes(inner, offset)
    raise NusegError(
        f"{path} is neither Aperio's XML nor ASAP's: it starts with <{root.tag}>. "
        "Export the nuclei as one of those, as QuPath GeoJSON or as a mask image."
    )


def _asap_shapes(elements: list[_Element], offset: tuple[int, int]) -> Iterator[Shape]:
    for _, drawn, points in elements:
        if drawn.get("Type") in _ASAP_SHAPES and len(points) >= 3:
            group = drawn.get("PartOfGroup", "None")
            ring = _ring(sorted(points, key=lambda point: int(point.get("Order", 0)))) - offset
            yield Shape([ring], "" if group == "None" else group, drawn.get("Name", ""))


def _aperio_shapes(elements: list[_Element], is_monuseg: bool) -> Iterator[Shape]:
    """Each Annotation is a layer, and the Regions after it are its shapes."""
    starts = [index for index, element in enumerate(elements) if element.tag == "Annotation"]
    for start, stop in pairwise([*starts, len(elements)]):
        layer, shapes, holes = elements[start].attributes.get("Name", ""), [], []
        for _, region, points in elements[start + 1 : stop]:
            kind = region.get("Type", "0")
            ring = _ring(points if kind in _APERIO_SHAPES else []) - is_monuseg / 2
            if kind == _APERIO_ELLIPSE and len(ring) == 2:
                ring = _ellipse(ring)
            if len(ring) < 3:
                continue
            if region.get("NegativeROA") == "1":
                holes.append(ring)
            else:
                shapes.append(Shape([ring], layer, region.get("Text", ""), is_nucleus=is_monuseg))
        _cut_holes([shape.outline for shape in shapes], holes)
        yield from shapes


def _ring(points: list[dict[str, str]]) -> np.ndarray:
    numbers = " ".join(chain.from_iterable(map(itemgetter("X", "Y"), points)))
    # Both programs write decimals in the computer's locale.
    return np.array(numbers.replace(",", ".").split(), float).reshape(-1, 2)


def _ellipse(corners: np.ndarray) -> np.ndarray:
    """The ring within the box that has these two opposite corners."""
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return corners.mean(axis=0) + circle * (corners[1] - corners[0]) / 2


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


def _imagej_shapes(path: Path) -> Iterator[Shape]:
    from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

    closed = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
    for roi in map(ImagejRoi.frombytes, _roi_files(path)):
        if roi.roitype not in closed or roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
            continue
        if roi.roitype == ROI_TYPE.OVAL:
            rings = [_ellipse(np.array([[roi.left, roi.top], [roi.right, roi.bottom]]))]
        else:
            rings = [np.array(ring, float) for ring in roi.coordinates(multi=True)]
        yield Shape([ring for ring in rings if len(ring) >= 3], name=roi.name)


def _roi_files(path: Path) -> Iterator[bytes]:
    if path.suffix.lower() == ".roi":
        yield path.read_bytes()
        return
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if not any(map(is_litter, m.filename.split("/")))]
        rois = [member for member in members if member.filename.lower().endswith(".roi")]
        if members and not rois:
            raise NusegError(f"{path} holds no .roi file. Unpack it, or save it from ImageJ again.")
        if sum(roi.file_size for roi in rois) > MAX_BYTES:
            raise past_the_limit(path, MAX_BYTES)
        yield from map(archive.read, rois)
