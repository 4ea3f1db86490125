"""The regions that a user drew in QuPath, and which nuclei lie in each."""

import gzip
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape as to_shape

from nuseg.data.labels import annotations
from nuseg.data.pixels.slides import Raster
from nuseg.errors import NusegError
from nuseg.support.litter import is_litter
from nuseg.support.phrases import counted, some

MOST_BYTES = 100_000_000
_EXPORT = "In QuPath, select the annotations and use File > Export objects as GeoJSON."
_FOUND_OBJECTS = ("detection", "cell", "tile", "root")
_CUT_SHARE_WORTH_A_WARNING = 0.05
# Gives a centroid on the line between two regions to exactly one of them.
_NUDGE = (1e-6, 1.3e-6)


class RegionsError(NusegError):
    """The regions are at fault, not the image."""


@dataclass(frozen=True)
class Region:
    """`shape` is in the image's full-resolution pixels, less whatever is to be ignored."""

    name: str
    classification: str
    shape: shapely.Geometry

    @property
    def is_ignored(self) -> bool:
        return annotations.is_ignored(self.classification, self.name)


class Regions:
    """The regions of one file, with a name of its own for each. They may overlap."""

    def __init__(self, path: Path, items: Sequence[Region], warnings: Sequence[str] = ()) -> None:
        self.path, self.items, self.warnings = path, items, list(warnings)
        self._shapes = np.array([region.shape for region in items])
        self.union = shapely.union_all(self._shapes)
        self._tree = shapely.STRtree(self._shapes)
        shapely.prepare(self._shapes)

    def containing(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each of (N, 2) `points` with each region that holds it, as two arrays of indices."""
        points = points + _NUDGE
        point, region = self._tree.query(shapely.points(points))
        inside = np.flatnonzero(shapely.contains_xy(self._shapes[region], points[point]))
        inside = inside[np.lexsort((region[inside], point[inside]))]
        return point[inside], region[inside]

    def placed_on(self, raster: Raster) -> Regions:
        """Cut to the picture. A region that misses it shows that the file is another image's."""
        frame = shapely.box(0, 0, *raster.size)
        cut = [replace(region, shape=_areas(region.shape & frame)) for region in self.items]
        shares = {
            part.name: part.shape.area / whole.shape.area
            for part, whole in zip(cut, self.items, strict=True)
            if whole.shape.area
        }
        if outside := [name for name, share in shares.items() if not share]:
            left, top, right, bottom = (f"{edge:,.0f}" for edge in self.union.bounds)
            raise RegionsError(
                f"{self.path} has {counted(len(outside), 'region')} outside {raster.name}: "
                f"{some(outside, 3)}. The regions span x = {left} to {right} and y = {top} to "
                f"{bottom}, and the image is {raster.size[0]:,} by {raster.size[1]:,} pixels. "
                + self._remedy(raster)
            )
        partly = [name for name, share in shares.items() if share < 1 - _CUT_SHARE_WORTH_A_WARNING]
        warning = f"Regions reach beyond the image, and were cut to it: {some(partly, 3)}."
        return Regions(self.path, cut, self.warnings + [warning] * bool(partly))

    def _remedy(self, raster: Raster) -> str:
        left, top = getattr(raster, "offset", (0, 0))
        if shapely.box(left, top, left + raster.size[0], top + raster.size[1]).covers(self.union):
            return (
                "They seem to count from the corner of the glass, but must count from that of the "
                f"slide's bounds, at ({left}, {top}). Open it in QuPath with OpenSlide and without "
                "--no-crop, and export them from there."
            )
        return "Check that they were drawn on this image, and exported in its pixels."


def read_regions(path: Path) -> Regions:
    """From QuPath's GeoJSON, which may be compressed."""
    try:
        features = list(_features(json.loads(_content(path))))
        drawn = [_region(feature) for feature in features if _is_drawn(feature)]
    except OSError as error:
        cause = error.strerror or "it is damaged"
        raise RegionsError(f"Cannot read the regions in {path}: {cause}. {_EXPORT}") from error
    except (
        *(ValueError, LookupError, TypeError, AttributeError, EOFError, RecursionError),
        *(zipfile.BadZipFile, zlib.error, shapely.errors.ShapelyError),
    ) as error:
        raise RegionsError(f"{path} is not GeoJSON, or is damaged ({error}). {_EXPORT}") from error

    areas = [region for region in drawn if region.shape.area]
    ignored = shapely.union_all([region.shape for region in areas if region.is_ignored])
    kept = [
        replace(region, shape=_areas(region.shape - ignored))
        for region in _named([region for region in areas if not region.is_ignored])
    ]
    if not any(region.shape.area for region in kept):
        if areas:
            cause = "all that is drawn in it is to be ignored, by a class such as Ignore*"
        elif drawn:
            cause = "its annotations are points or lines, which have no area"
        else:
            cause = "it holds only detections" if features else "it is empty"
        raise RegionsError(f"{path} has no regions: {cause}. Draw the areas to count. {_EXPORT}")
    lines = len(drawn) - len(areas)
    warning = f"Not used, for having no area: {counted(lines, 'annotation')} in {path.name}."
    return Regions(path, kept, [warning] * bool(lines))


def _content(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
            names = [name for name in files if not any(map(is_litter, name.split("/")))]
            if len(names) != 1:
                raise RegionsError(f"{path} holds {len(names)} files, not one. Unpack it.")
            with archive.open(names[0]) as member:
                content = member.read(MOST_BYTES + 1)
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise RegionsError(
            f"{path} is past the limit of {MOST_BYTES // 10**6} MB for regions. "
            "Export the annotations alone, without detections."
        )
    return content if content.strip() else b"[]"


def _features(node: Any) -> Iterator[dict[str, Any]]:
    match node:
        case [*items] | {"type": "FeatureCollection", "features": [*items]}:
            for item in items:
                yield from _features(item)
        case {"type": "Feature"}:
            yield node | {"properties": node.get("properties") or {}}
        case {"type": str()}:
            yield {"geometry": node, "properties": {}}
        case _:
            raise ValueError("it holds something other than features")


def _is_drawn(feature: dict[str, Any]) -> bool:
    properties = feature["properties"]
    # Older releases of QuPath give the kind as `object_type`, or as an id: PathCellObject.
    kind = str(properties.get("objectType") or properties.get("object_type") or feature.get("id"))
    is_found = kind.lower().removeprefix("path").removesuffix("object") in _FOUND_OBJECTS
    return bool(feature.get("geometry")) and not is_found and not properties.get("isMissing")


def _region(feature: dict[str, Any]) -> Region:
    with np.errstate(invalid="ignore"):
        shape = shapely.force_2d(to_shape(feature["geometry"]))
    if not (np.abs(shapely.get_coordinates(shape)) < 1e9).all():
        raise ValueError("a coordinate is not a position in an image")
    properties = feature["properties"]
    name = " ".join(str(properties.get("name") or "").split())
    valid = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    return Region(name, _class_name(properties.get("classification")), _areas(valid))


def _class_name(classification: Any) -> str:
    """As QuPath shows it, such as `Tumor: Positive`."""
    match classification:
        case {"names": [*names]}:
            return ": ".join(names)
        case {"name": str(name), "parentClass": parent}:
            return f"{_class_name(parent)}: {name}"
        case {"name": str(name)} | str(name):
            return name
    return ""


def _named(regions: Sequence[Region]) -> Iterator[Region]:
    """A region without a name, or with one that others share, is numbered: `Tumor 2`."""
    given = Counter(region.name for region in regions)
    numbers: Counter[str] = Counter()
    for region in regions:
        name = region.name
        if not name or given[name] > 1:
            stem = name or region.classification.rstrip("*") or "Region"
            while not name or name in given:
                numbers[stem] += 1
                name = f"{stem} {numbers[stem]}"
        yield replace(region, name=name)


def _areas(shape: shapely.Geometry) -> shapely.Geometry:
    """Less any lines and points, such as a cut leaves where two shapes only touch."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.union_all(parts[shapely.area(parts) > 0])
