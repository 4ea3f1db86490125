"""An image file's stored values, before they are given a meaning as tissue or as labels."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from nuseg.errors import NusegError

MAX_PIXELS = 150_000_000
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
_JPEG_IN_TIFF = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)

# tifffile prints its own complaint about a damaged file, without the file's name.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Stored:
    """`values` is (H, W) or (H, W, 3). With a (colours, 3) `palette`, the values index it."""

    values: np.ndarray
    alpha: np.ndarray | None = None
    premultiplied: bool = False
    palette: np.ndarray | None = None
    lossy: bool = False
    description: str = ""


def decode(path: Path) -> Stored:
    with reading(path):
        return _decode_tiff(path) if is_tiff(path) else _decode_other(path)


def is_tiff(path: Path) -> bool:
    """By content, since scripts often save one format under another's extension."""
    with reading(path), path.open("rb") as file:
        return file.read(2) in (b"II", b"MM")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises on a bad file into a message that names it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            yield
    except NusegError:
        raise
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise NusegError(
            f"Cannot open {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    except Exception as error:  # Each codec has exceptions of its own.
        raise NusegError(
            f"{path} is truncated, damaged or not the kind of file its name says ({error}). "
            "Copy or export it again."
        ) from error


def too_large(path: Path) -> NusegError:
    return NusegError(
        f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels for an image or mask. "
        "Cut it into tiles, or save it as a tiled pyramidal TIFF, which is read as a slide."
    )


def _decode_tiff(path: Path) -> Stored:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise EOFError("it holds no image")
        series = tiff.series[0]
        page = series.keyframe
        pixels = page.imagewidth * page.imagelength
        if pixels > MAX_PIXELS:
            raise too_large(path)
        is_one_channel = series.ndim == 3 and series.shape[-1] == 1  # Saved from (H, W, 1).
        stacked = any(series.sizes.get(axis, 1) > 1 for axis in ("depth", "time"))
        if series.size > 4 * (MAX_PIXELS if is_one_channel else pixels) or stacked:
            raise _not_flat(path, series.shape)
        if page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
            return _decode_other(path)
        ends = np.add(page.dataoffsets, page.databytecounts)
        if ends.max() > tiff.filehandle.size:
            raise EOFError("it ends before its pixels do")
        values = series.asarray()

    if not is_one_channel:
        rows, columns = series.axes.index("Y"), series.axes.index("X")
        values = np.moveaxis(values, (rows, columns), (0, 1))
    values = values.reshape(*values.shape[:2], -1)
    if values.shape[2] > 4 or (values.shape[2] in (2, 4) and not page.extrasamples):
        raise _not_flat(path, series.shape)
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
        values = np.iinfo(values.dtype).max - values

    palette = page.colormap if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
    if palette is not None:  # TIFF stores 16 bits a colour, though some writers fill only 8.
        palette = (palette.T >> (8 if palette.max() > 255 else 0)).astype(np.uint8)
    colours, alpha = split_alpha(values)
    return Stored(
        colours,
        alpha=None if tifffile.EXTRASAMPLE.UNSPECIFIED in page.extrasamples else alpha,
        premultiplied=tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        palette=palette,
        lossy=page.compression in _JPEG_IN_TIFF,
        description=page.description,
    )


def _decode_other(path: Path) -> Stored:
    with Image.open(path, formats=PILLOW_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise too_large(path)
        if image.mode == "P":
            palette = np.zeros((256, 3), np.uint8)
            colours = np.reshape(image.getpalette() or [], (-1, 3))
            palette[: len(colours)] = colours
            alpha = np.array(image.convert("RGBA"))[..., 3]
            return Stored(np.array(image), alpha, palette=palette)
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            import imagecodecs  # Pillow would keep only the high byte of 16-bit colour.

            values = imagecodecs.png_decode(path.read_bytes())
        else:
            values = np.array(image.convert("RGB") if image.mode == "CMYK" else image)
        lossy = image.format in ("JPEG", "MPO")
    return Stored(*split_alpha(np.atleast_3d(values)), lossy=lossy)


def split_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    channels = values.shape[2]
    colours = values[..., 0] if channels <= 2 else values[..., :3]
    return colours, values[..., -1] if channels in (2, 4) else None


def _not_flat(path: Path, shape: tuple[int, ...]) -> NusegError:
    return NusegError(
        f"{path} holds a stack of planes or channels, of shape {shape}. "
        "Export one plane as a grey or RGB image."
    )
