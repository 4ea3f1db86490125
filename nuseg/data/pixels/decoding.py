"""An image's stored values, before they are given a meaning as tissue or as labels."""

import errno
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from nuseg.data.pixels.tiffs import Level, TiffImage, stack_error
from nuseg.errors import NusegError

MAX_PIXELS = 150_000_000
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "JPEG2000", "GIF", "AVIF", "PPM")
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_PILLOW_MODES = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.ICCLAB: "LAB",
}


@dataclass(frozen=True)
class Stored:
    """`values` is (H, W) or RGB (H, W, 3), as stored; the other fields say how it is shown.

    With a (colours, 3) `palette`, the values index it. If `inverted`, 0 is shown as white.
    `missing` marks the tiles that the file leaves out, where the values are 0. `bits` is given
    where the values are packed, which leaves no doubt of their depth.
    """

    values: np.ndarray
    alpha: np.ndarray | None = None
    premultiplied: bool = False
    palette: np.ndarray | None = None
    lossy: bool = False
    description: str = ""
    inverted: bool = False
    missing: np.ndarray | None = None
    bits: int | None = None


def decode(path: Path) -> Stored:
    """All of an image or mask file."""
    if not is_tiff(path):
        with open_picture(path) as picture:
            return _from_picture_file(picture, path)
    with open_tiff(path) as image:
        if image.base.area > MAX_PIXELS:
            raise too_large(path)
        return from_tiff(image, image.base, *map(range, image.base.size))


def is_tiff(path: Path) -> bool:
    """By content, since scripts often save one format under another's extension."""
    with reading(path), path.open("rb") as file:
        return file.read(2) in (b"II", b"MM")


@contextmanager
def open_tiff(path: Path) -> Iterator[TiffImage]:
    with reading(path), closing(TiffImage(path)) as image:
        yield image


@contextmanager
def open_picture(path: Path) -> Iterator[ImageFile.ImageFile]:
    """The header of any file but a TIFF."""
    with (
        reading(path),
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        Image.open(path, formats=_PILLOW_FORMATS) as picture,
    ):
        yield picture


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn whatever a decoder raises into a message that names the file and the true cause."""
    try:
        yield
    except NusegError:
        raise
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except Exception as error:  # Each codec has exceptions of its own.
        raise NusegError(_failure(path, error)) from error


def too_large(path: Path | str) -> NusegError:
    return NusegError(
        f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels for an image or mask. "
        "Cut it into tiles, or save it as a tiled pyramidal TIFF, which is read as a slide."
    )


def from_array(array: np.ndarray) -> Stored:
    """From (H, W) or (H, W, channels), of which a second or fourth is the opacity."""
    array = np.atleast_3d(array)
    channels = array.shape[2]
    colours = array[..., 0] if channels <= 2 else array[..., :3]
    return Stored(colours, array[..., -1] if channels in (2, 4) else None)


def from_pillow(picture: Image.Image) -> Stored:
    """From an image of any mode."""
    if picture.mode in ("CMYK", "YCbCr", "LAB", "HSV", "RGBX"):
        picture = picture.convert("RGB")
    stored = replace(from_array(np.array(picture)), premultiplied=picture.mode in ("La", "RGBa"))
    if picture.mode in ("P", "PA"):
        palette = np.zeros((256, 3), np.uint8)
        colours = np.reshape(picture.getpalette() or [], (-1, 3))
        palette[: len(colours)] = colours
        stored = replace(stored, palette=palette)
    if stored.alpha is None and picture.has_transparency_data:
        stored = replace(stored, alpha=np.array(picture.convert("RGBA"))[..., 3])
    return stored


def from_tiff(image: TiffImage, level: Level, columns: range, rows: range) -> Stored:
    """From a region of one level."""
    if not level.is_tiled and level.area > MAX_PIXELS:  # Such a level is decoded whole.
        raise too_large(image.path)
    page = level.page
    values, missing = level.read(columns, rows)
    if image.channel_order and level.channels == 3:
        values = values[..., image.channel_order]
    is_decoded_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and (
        page.compression in _JPEG and page.shaped[-1] == 3
    )
    if page.photometric not in _PLAIN and not is_decoded_to_rgb:
        values = _from_colour_space(values, page.photometric)
    stored = from_array(values)
    palette = None
    is_indexed = page.photometric == PHOTOMETRIC.PALETTE and stored.values.ndim == 2
    if is_indexed and page.colormap is not None:
        colours = page.colormap.T  # 16 bits each, though some writers fill only 8.
        palette = (colours >> (8 if colours.max() > 255 else 0)).astype(np.uint8)
    is_packed = values.dtype.kind == "u" and page.bitspersample in range(2, 8 * values.itemsize)
    return replace(
        stored,
        alpha=None if EXTRASAMPLE.UNSPECIFIED in page.extrasamples else stored.alpha,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        palette=palette,
        lossy=page.compression in _JPEG,
        description=page.description,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        missing=missing,
        bits=page.bitspersample if is_packed else None,
    )


def loses_depth(picture: Image.Image) -> bool:
    """Whether Pillow, which holds 8 bits of a colour, is about to load a file that may have 16."""
    tiles = getattr(picture, "tile", None) or []
    return any(
        tile.codec_name == "jpeg2k" or ";16" in str(tile.args) or tile.args == ("RGB", 65_535)
        for tile in tiles[:1]
    )


def _from_picture_file(picture: ImageFile.ImageFile, path: Path) -> Stored:
    if picture.width * picture.height > MAX_PIXELS:
        raise too_large(path)
    # A camera's JPEG holds its preview as a second frame.
    if (frames := getattr(picture, "n_frames", 1)) > 1 and picture.format != "MPO":
        raise stack_error(path, (frames, picture.height, picture.width))
    if picture.format == "JPEG2000" and picture.mode != "CMYK":
        return from_array(imagecodecs.jpeg2k_decode(path.read_bytes(), planar=False))
    if picture.format == "PNG" and loses_depth(picture):
        return from_array(imagecodecs.png_decode(path.read_bytes()))
    if picture.format == "PPM" and picture.mode == "RGB" and loses_depth(picture):
        import cv2

        bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if bgr is None:
            raise EOFError("its pixels are incomplete")
        return from_array(bgr[..., ::-1])
    return replace(from_pillow(picture), lossy=picture.format in ("JPEG", "MPO", "AVIF"))


def _from_colour_space(values: np.ndarray, photometric: int) -> np.ndarray:
    """uint8 (h, w, 3) in RGB, followed by any further channels."""
    mode = _PILLOW_MODES.get(PHOTOMETRIC(photometric))
    if mode is None or values.dtype.kind not in "iu":
        raise NotImplementedError(f"colours as {PHOTOMETRIC(photometric).name} in {values.dtype}")
    values = (values >> 8 * (values.itemsize - 1)).astype(np.uint8)
    if photometric == PHOTOMETRIC.ICCLAB:
        values[..., 1:3] ^= 128  # CIELAB's a and b are signed, and these are offset.
    bands = Image.getmodebands(mode)
    picture = Image.frombytes(mode, values.shape[1::-1], values[..., :bands].tobytes())
    return np.dstack([from_pillow(picture).values, values[..., bands:]])


def _failure(path: Path | str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    if isinstance(error, MemoryError) or code == errno.ENOMEM or "out of memory" in str(error):
        return (
            f"Ran out of memory while reading {path}. "
            "Close other programs, or ask for more memory if this is a job on a cluster."
        )
    if isinstance(error, OSError) and code not in (None, errno.EINVAL):  # EINVAL: a wild offset.
        return f"Cannot open {path}: {error.strerror}. Check the path and its permissions."
    if isinstance(error, NotImplementedError):
        return f"{path} is in a form that nuseg cannot read ({error}). Export it as an RGB TIFF."
    return (
        f"{path} is truncated, damaged or not the kind of file its name says ({error}). "
        "Copy or export it again."
    )
