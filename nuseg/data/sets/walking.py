"""The files at and below a user's folder, each with its case and the part that it plays."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from nuseg.data.pixels.images import list_folder
from nuseg.data.sets.ownership import MARKER
from nuseg.data.sets.pairing import fold
from nuseg.errors import NusegError
from nuseg.support.litter import is_litter

IMAGE_FOLDERS, MASK_FOLDERS = ("images", "image"), ("masks", "mask", "labels", "label")
PREDICTION_MARKER = ".nuseg"
_OUR_MARKERS = (PREDICTION_MARKER, MARKER, "weights.safetensors")
LABEL_WORD = re.compile(r"(?<![a-z])(masks?|labels?|gt|ground.?truths?|overlays?)(?![a-z])")
_CHUNK_STORES = (".zarr", ".n5")
_QUPATH_FOLDERS = ("data", "classifiers", "scripts", "resources")
# Where a slide keeps its pixels, by the suffix of the file that stands for it.
_DATA_FOLDERS = {".mrxs": "{}", ".vsi": "_{}_", ".dzi": "{}_files", ".oif": "{}.oif.files"}


class Holds(Enum):
    TISSUE = auto()
    MASKS = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Folder:
    """`case` is the path from the root, less any `images` or `masks` in it.

    `files` also has the folders in it that could not be searched.
    """

    path: Path
    case: tuple[str, ...]
    holds: Holds
    files: list[Path]


def walk(root: Path, skip: Collection[Path] = ()) -> Iterator[Folder]:
    """Each folder once, parents first, less those in `skip` and those that a program fills."""
    home = root.resolve()
    # A link to a folder above the root is a loop too.
    seen = {home, *home.parents, *(Path(path).resolve() for path in skip)}
    waiting: deque[tuple[Path, tuple[str, ...], Holds, list[Path]]] = deque(
        [(root, (), Holds.TISSUE, list_folder(root))]
    )
    while waiting:
        path, case, holds, entries = waiting.popleft()
        inner = [entry for entry in entries if entry.is_dir()]
        files = sorted(set(entries) - set(inner))
        owned = _owned_names(files)
        for child, named, plays in _parts(path, inner, holds):
            place = child.resolve()
            is_alias = named and child.is_symlink() and _is_within_reach(place, home)
            if place in seen or is_alias or fold(child.name) in owned:
                continue
            seen.add(place)
            if (held := _searchable(child)) is None:
                files.append(child)
            elif not any((child / marker).exists() for marker in _OUR_MARKERS):
                waiting.append((child, case + (child.name,) * named, plays, held))
        yield Folder(path, case, holds, files)


def _parts(parent: Path, inner: list[Path], holds: Holds) -> list[tuple[Path, bool, Holds]]:
    """Each folder, whether its name is part of a case, and what it holds."""
    by_name = {fold(path.name): path for path in inner}
    images, masks = (
        next((by_name[name] for name in names if name in by_name), None)
        for names in (IMAGE_FOLDERS, MASK_FOLDERS)
    )
    if holds is Holds.MASKS:
        return [(path, True, holds) for path in inner]
    # Pictures beside a data set's own two folders are overlays, other masks or earlier versions.
    if (images and masks) or (parent / PREDICTION_MARKER).exists():
        holds = Holds.OTHER
    fixed = [(images, Holds.TISSUE), (masks, Holds.MASKS)]
    return [(path, False, plays) for path, plays in fixed if path] + [
        (path, True, Holds.OTHER if LABEL_WORD.search(fold(path.name)) else holds)
        for path in inner
        if path not in (images, masks)
    ]


def _is_within_reach(place: Path, home: Path) -> bool:
    """Whether the search comes to `place` without a link, as it does not in a hidden folder."""
    return place.is_relative_to(home) and not any(map(is_litter, place.relative_to(home).parts))


def _owned_names(files: list[Path]) -> set[str]:
    """The folders beside `files` that belong to a slide or a QuPath project among them."""
    owned: set[str] = set()
    for file in files:
        suffix = file.suffix.lower()
        if suffix == ".qpproj":
            owned.update(_QUPATH_FOLDERS)
        elif suffix in _DATA_FOLDERS:
            owned.add(fold(_DATA_FOLDERS[suffix].format(file.stem)))
    return owned


def _searchable(folder: Path) -> list[Path] | None:
    """What `folder` holds, unless it is closed to the user or is one picture in many chunks."""
    try:
        return None if folder.suffix.lower() in _CHUNK_STORES else list_folder(folder)
    except NusegError:
        return None
