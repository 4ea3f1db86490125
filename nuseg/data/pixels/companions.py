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
    found = {path.with_suffix("") for path in _named(paths, ".mrxs")}
    for path in _named(paths, ".vms", ".vmu"):
        with suppress(NusegError), reading(path):
            found.update(_indexed_files(path))
    for files in _dicom_series(_named(paths, ".dcm")):
        found.update(sorted(files, key=lambda file: (-file.stat().st_size, file))[1:])
    return found


def _named(paths: Sequence[Path], *suffixes: str) -> set[Path]:
    return {path for path in paths if path.suffix.lower() in suffixes}


def _dicom_series(paths: set[Path]) -> list[list[Path]]:
    """Grouped by their headers alone: OpenSlide would open every file of the folder for each."""
    series: dict[tuple[Path, str], list[Path]] = {}
    for path in paths:
        from pydicom.filereader import read_partial

        with suppress(NusegError), reading(path), path.open("rb") as file:
            header = read_partial(file, lambda tag, *_: tag > _SERIES_UID)
            series.setdefault((path.parent, header.SeriesInstanceUID), []).append(path)
    return list(series.values())


def _indexed_files(path: Path) -> list[Path]:
    index = configparser.ConfigParser(interpolation=None, strict=False)
    index.read_string(path.read_text("utf-8-sig", "replace"))
    return [
        path.parent / name
        for section in index.values()
        for key, name in section.items()
        if key.startswith(("imagefile", "mapfile", "macroimage", "optimisationfile"))
    ]
