"""Damage that tifffile reads past, by leaving out channels or by filling pixels with zeros."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import tifffile

_LOG = logging.getLogger("tifffile")
# Otherwise it prints its own complaint about a damaged file, without the file's name.
_LOG.addHandler(logging.NullHandler())


class _PaddingAlarm(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().endswith("samples) padded"):
            raise EOFError("a part of its pixels is cut short")


@contextmanager
def without_padding() -> Iterator[None]:
    """Raise at a strip or tile that is too short, of which tifffile tells only in its log."""
    _LOG.addHandler(alarm := _PaddingAlarm())
    try:
        yield
    finally:
        _LOG.removeHandler(alarm)


def has_lost_strips(page: tifffile.TiffPage) -> bool:
    """A strip that is left out on purpose has no offset either."""
    strips = zip(page.dataoffsets, page.databytecounts, strict=False)
    return not page.keyframe.is_tiled and any(offset and not length for offset, length in strips)


def has_lost_channels(tiff: tifffile.TiffFile) -> bool:
    """Whether a file that reads as one channel had more. ImageJ may put them all on one page."""
    return (tiff.imagej_metadata or {}).get("channels", 1) > 1 or _has_lost_pages(tiff)


def _has_lost_pages(tiff: tifffile.TiffFile) -> bool:
    """Whether the last page names a next one, beyond the end of the file."""
    if (position := tiff.pages.next_page_offset) is None:
        return False
    tiff.filehandle.seek(position)
    pointer, size = tiff.filehandle.read(tiff.tiff.offsetsize), tiff.filehandle.size
    return int.from_bytes(pointer, "little" if tiff.byteorder == "<" else "big") >= size
