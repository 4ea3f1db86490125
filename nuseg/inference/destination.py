"""Keeps predictions out of data sets, where they would pass for labels or replace them."""

import os
from collections.abc import Sequence
from pathlib import Path

from nuseg.data.pixels.images import find_images
from nuseg.data.samples import Sample
from nuseg.data.sets.listing import SHEET_NAMES
from nuseg.data.sets.pairing import fold, stem_key
from nuseg.data.sets.walking import IMAGE_FOLDERS, MASK_FOLDERS, PREDICTION_MARKER, walk
from nuseg.errors import NusegError
from nuseg.inference.output_files import FOLDERS


def require_apart(out: Path, inputs: Sequence[Sample]) -> None:
    """Refuse an `out` whose files would join a data set, or lie among `inputs`."""
    cases = {sample.case for sample in inputs}
    tops = [(out / name).resolve() for name in FOLDERS]
    nested = ((top, (top / case).resolve()) for top in tops for case in cases)
    # A case's folder matters of its own only where a link leads it elsewhere.
    written = tops + [folder for top, folder in nested if not folder.is_relative_to(top)]
    images = [sample.image for sample in inputs]
    # Path.resolve raises on a link that leads to itself, which must fail only its own input.
    homes = {place.parent for image in images for place in (image, Path(os.path.realpath(image)))}
    homes = {home.resolve() for home in homes}
    stems = set(map(stem_key, images))
    has_own_masks = any((out / "masks").glob("*")) and not (out / PREDICTION_MARKER).is_dir()
    if has_own_masks and any(home.is_relative_to(out.resolve()) for home in homes - set(tops)):
        raise _refusal(f"{out} holds inputs and their masks")
    for place in {out.resolve(), *(folder.parent for folder in written)}:
        mirrors = {place / case for case in ("", *cases)} - set(tops)
        beside = (file for folder in mirrors if folder.is_dir() for file in find_images(folder))
        if place in homes or stems & set(map(stem_key, beside)):
            raise _refusal(f"{place} holds inputs")
        if _is_data_set(place):
            raise _refusal(f"{place} is a data set")
    for folder in written:
        if any(home.is_relative_to(folder) for home in homes):
            raise _refusal(f"{folder} holds inputs")
        if part := next(filter(_is_part_of_data_set, (folder, *folder.parents)), None):
            raise _refusal(f"{part} is part of a data set")


def require_hiding_nothing(out: Path, searched: Sequence[Path]) -> None:
    """The `searched` folders are searched without `out`, so it must hold none of their images."""
    if not (out.is_dir() and any(out.resolve().is_relative_to(up.resolve()) for up in searched)):
        return
    if _is_data_set(out):
        raise _refusal(f"{out} is a data set")
    for folder in walk(out, [out / name for name in FOLDERS]):
        if find_images(folder.path):
            raise _refusal(f"{folder.path} holds inputs")


def require_unwritten(regions: Sequence[Path], out: Path) -> None:
    """Refuse files of `regions` that lie where results are written."""
    written = [(out / name).resolve() for name in FOLDERS]
    for file in regions:
        if any(map(file.resolve().is_relative_to, written)):
            raise NusegError(
                f"{file} lies among the results, which could replace it. Keep regions elsewhere."
            )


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
