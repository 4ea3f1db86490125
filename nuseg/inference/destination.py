"""Keeps predictions out of data sets, where they would pass for labels or replace them."""

from collections.abc import Sequence
from pathlib import Path

from nuseg.data.pixels.images import find_images
from nuseg.data.sets.folders import IMAGE_FOLDERS, MASK_FOLDERS, SHEET_NAMES
from nuseg.data.sets.pairing import fold, stem_key
from nuseg.errors import NusegError


def require_apart(out: Path, folders: Sequence[str], inputs: Sequence[Path]) -> None:
    """Refuse an `out` whose `folders` would join a data set or hold one of `inputs`."""
    written = [(out / name).resolve() for name in folders]
    homes = {place.parent for image in inputs for place in (image.absolute(), image.resolve())}
    homes = {home.resolve() for home in homes}
    stems = {stem_key(image) for image in inputs}
    for place in {out.resolve(), *(folder.parent for folder in written)}:
        namesakes = place.is_dir() and stems & set(map(stem_key, find_images(place)))
        if place in homes or namesakes:
            raise _refusal(f"{place} holds inputs")
        if _is_data_set(place):
            raise _refusal(f"{place} is a data set")
    for folder in written:
        if any(home.is_relative_to(folder) for home in homes):
            raise _refusal(f"{folder} holds inputs")
        if part := next(filter(_is_part_of_data_set, (folder, *folder.parents)), None):
            raise _refusal(f"{part} is part of a data set")


def is_inside_data_set(file: Path) -> bool:
    """Whether a sheet or a folder of images above `file` may make it someone's labels."""
    return any(_has_sheet(up) or _is_part_of_data_set(up) for up in file.resolve().parents)


def _is_data_set(folder: Path) -> bool:
    return _has_sheet(folder) or _holds(folder, IMAGE_FOLDERS)


def _is_part_of_data_set(folder: Path) -> bool:
    if fold(folder.name) in IMAGE_FOLDERS:
        return _has_sheet(folder.parent) or _holds(folder.parent, MASK_FOLDERS)
    return fold(folder.name) in MASK_FOLDERS and _is_data_set(folder.parent)


def _has_sheet(folder: Path) -> bool:
    return _holds(folder, SHEET_NAMES)


def _holds(folder: Path, names: Sequence[str]) -> bool:
    return any(fold(path.name) in names for path in folder.glob("*"))


def _refusal(cause: str) -> NusegError:
    return NusegError(
        f"{cause}, and predicted masks in it would pass for labels, or replace them. "
        "Choose another folder for --out."
    )
