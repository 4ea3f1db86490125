"""What a file states about its pixels: their size, and which channel is which colour."""

import math
import unicodedata
from functools import lru_cache
from typing import Any

import tifffile
from PIL import Image

# Microns across and down.
PixelSize = tuple[float, float]

_MICRONS_PER_UNIT = {
    **{"pm": 1e-6, "å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6},
    **dict.fromkeys(("μm", "um", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("in", "inch"), 25_400.0),
}
_TIFF_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# OME's colours are signed RGBA; these lack the last byte.
_PRIMARIES = {0xFF0000: "red", 0x00FF00: "green", 0x0000FF: "blue"}


def pixel_size(across: object, down: object) -> PixelSize | None:
    """From numbers or text. A side that is not stated is taken to equal the other."""
    x, y = _positive(across), _positive(down)
    return (x or y, y or x) if x or y else None


def pillow_pixel_size(image: Image.Image) -> PixelSize | None:
    across, down = image.info.get("dpi", (0, 0))
    return _from_resolution(across, down, "inch")


def tiff_pixel_size(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> PixelSize | None:
    """By the conventions of OME, Aperio, ImageJ or plain TIFF, the first that states one."""
    page, ome, imagej = series.keyframe, ome_pixels(tiff, series), tiff.imagej_metadata or {}
    in_ome = (
        _positive(ome.get(f"PhysicalSize{axis}"))
        * _microns(ome.get(f"PhysicalSize{axis}Unit", "um"))
        for axis in "XY"
    )
    aperio = tifffile.tifffile.svs_description_metadata(page.description) if page.is_svs else {}
    fractions = (page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
    across, down = (pixels / units if units else 0 for pixels, units in fractions)
    unit = imagej.get("unit", _TIFF_UNITS.get(page.resolutionunit, ""))
    return (
        pixel_size(*in_ome)
        or pixel_size(aperio.get("MPP"), None)
        or _from_resolution(across, down, unit, imagej.get("yunit"))
    )


def ome_pixels(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> dict[str, Any]:
    """The Pixels element of the OME image that `series` holds; empty if there is none."""
    images = _ome_images(tiff.ome_metadata or "<OME/>")
    if len(images) == len(tiff.series):
        images = [image for image, own in zip(images, tiff.series, strict=True) if own is series]
    size = series.keyframe.imagewidth, series.keyframe.imagelength
    pixels = (image.get("Pixels") or {} for image in images)
    return next((own for own in pixels if (own.get("SizeX"), own.get("SizeY")) == size), {})


def channel_order(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> list[int] | None:
    """Where red, green and blue lie, if the channels are named or coloured as just those."""
    channels = _listed(ome_pixels(tiff, series).get("Channel"))
    names = [str(channel.get("Name")).lower() for channel in channels]
    colours = [_PRIMARIES.get(int(own.get("Color", -1)) >> 8 & 0xFFFFFF, "") for own in channels]
    # ImageJ colours each channel with a table, whose last entry is the full colour.
    tables = (tiff.imagej_metadata or {}).get("LUTs")
    tables = tables if isinstance(tables, list) else []
    shown = [_PRIMARIES.get(int.from_bytes(table[:, -1].tobytes()), "") for table in tables]
    for stated in names, colours, shown:
        for primaries in list(_PRIMARIES.values()), list("rgb"):
            if sorted(stated) == sorted(primaries):
                return [stated.index(primary) for primary in primaries]
    return None


@lru_cache(1)
def _ome_images(xml: str) -> list[dict[str, Any]]:
    try:
        return _listed((tifffile.xml2dict(xml, sep="").get("OME") or {}).get("Image"))
    except SyntaxError:  # tifffile, too, then reads the file as a plain TIFF.
        return []


def _from_resolution(
    across: object, down: object, unit: str, unit_down: str | None = None
) -> PixelSize | None:
    sides = (
        _microns(name) / pixels if pixels else 0
        for pixels, name in ((_positive(across), unit), (_positive(down), unit_down or unit))
    )
    return pixel_size(*sides)


def _microns(unit: object) -> float:
    """0 for a unit that is no length. Normalising makes the micro sign a Greek mu."""
    name = unicodedata.normalize("NFKC", str(unit)).lower().removesuffix("s")
    return _MICRONS_PER_UNIT.get(name, 0.0)


def _positive(value: object) -> float:
    """0 for anything else. Scanners write a decimal comma where their computer has one."""
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        return 0.0
    return number if 0 < number < math.inf else 0.0


def _listed(elements: Any) -> list[dict[str, Any]]:
    return [item for item in (elements if isinstance(elements, list) else [elements]) if item]
