"""Slides that lie in several files, of which only one is an input."""

import configparser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nuseg.data.pixels.decoding import reading
from nuseg.errors import NusegError

_SERIES_UID = 0x0020000E


def companions(paths: Sequence[Path]) -> set[Path]:
    """The files and folders that are read as part of a slide in `paths`, and are not inputs.

    They are the smaller files of a DICOM series, the pictures that a Hamamatsu index names, and
    the folder of a MIRAX slide. A file that cannot be read stays an input, to be named as damaged.
    """
    found: set[Path] = set()
    series: dict[tuple[Path, str], list[Path]] = {}
    for path in dict.fromkeys(paths):
        with suppress(NusegError), reading(path):
            match path.suffix.lower():
                case ".dcm":
                    series.setdefault((path.parent, _series_uid(path)), []).append(path)
                case ".vms" | ".vmu":
                    found.update(_indexed_files(path))
                case ".mrxs":
                    found.add(path.with_suffix(""))
    for files in series.values():
        found.update(sorted(files, key=lambda file: (-file.stat().st_size, file))[1:])
    return found


def _series_uid(path: Path) -> str:
    """Read from the header alone: OpenSlide would open every file of the folder for each."""
    from pydicom.filereader import read_partial

    with path.open("rb") as file:
        return str(read_partial(file, lambda tag, *_: tag > _SERIES_UID).SeriesInstanceUID)


def _indexed_files(path: Path) -> list[Path]:
    index = configparser.ConfigParser(interpolation=None, strict=False)
    index.read_string(path.read_text("utf-8-sig", "replace"))
    return [
        path.parent / name
        for section in index.values()
        for key, name in section.items()
        if key.startswith(("imagefile", "mapfile", "macroimage", "optimisationfile"))
    ]
