"""A user's folder as a data set: `images/`, `masks/` and `samples.csv`, or bare images."""

from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nuseg.data.labels.masks import looks_like_mask
from nuseg.data.labels.reading import is_label_file
from nuseg.data.pixels.images import (
    IMAGE_SUFFIXES,
    SLIDE_SUFFIXES,
    find_images,
    image_mpp,
    is_slide,
)
from nuseg.data.samples import DataSet, Sample
from nuseg.data.sets.listing import SHEET_NAMES, Listing, sheet_among
from nuseg.data.sets.pairing import by_product_of, group_by_stem, is_named_as_mask, pair, stem_key
from nuseg.data.sets.survey import Survey
from nuseg.data.sets.walking import IMAGE_FOLDERS, LABEL_WORD, MASK_FOLDERS, Folder, Holds, walk
from nuseg.errors import NusegError
from nuseg.support.phrases import counted, some

__all__ = ["IMAGE_FOLDERS", "MASK_FOLDERS", "SHEET_NAMES", "survey_file", "survey_folder"]

Cases = dict[Path, tuple[str, ...]]
"""Files, each with its case as the parts of a path."""


def survey_file(path: Path) -> Survey:
    if not _is_picture(path):
        raise NusegError(f"{path} is not an image or a slide. Give the data set's folder.")
    return Survey(DataSet(path.stem, (Sample(path.stem, path, mpp=_own_mpp(path)),)))


def survey_folder(root: Path, skip: Collection[Path] = ()) -> Survey:
    """The samples at and below `root`, but not in the folders of `skip`.

    One bad file stops nothing. Pixels are read only of a file that may be a mask out of place.
    """
    folders = list(walk(root, skip))
    images, masks, accounted = _sort_files(folders)
    sheets = [sheet for folder in folders if (sheet := sheet_among(folder.files))]
    files_below = _by_ancestor([file for folder in folders for file in folder.files], sheets)
    listing = Listing()
    for sheet in sheets:
        below = files_below[sheet.parent]
        listing.add(sheet, [f for f in below if f in images], list(filter(is_label_file, below)))
    images = {image: _case_of(image, root) for image in listing.rows} | images
    images = {i: case for i, case in images.items() if i not in masks and i not in listing.owners}
    if not images:
        raise _nothing_to_read(root, folders)

    samples, problems = _pair_up(images, masks, listing)
    notes = []
    by_image = {sample.image: sample for sample in samples}
    covered = _by_ancestor(list(by_image), sheets)
    for sheet in sheets:
        described = [by_image[image] for image in covered[sheet.parent]]
        problems += _gaps(described, listing, sheet)
        if unlisted := [s.image.name for s in described if s.image not in listing.rows]:
            count = counted(len(unlisted), "image")
            notes.append(f"{count} not in {sheet}, but used: {some(unlisted)}.")
    accounted |= {*sheets, *by_image, *(sample.mask for sample in samples if sample.mask)}
    unread = sorted(file for folder in folders for file in folder.files if file not in accounted)
    return Survey(
        DataSet(root.resolve().name, tuple(samples)),
        listing.problems + problems,
        _unread_note(unread, root) + notes,
        unread,
        listing.problems,
    )


def _sort_files(folders: list[Folder]) -> tuple[Cases, Cases, set[Path]]:
    """Tissue, masks, and the further files of slides that have several."""
    images: Cases = {}
    masks: Cases = {}
    companions: set[Path] = set()
    for folder in folders:
        if folder.holds is Holds.MASKS:
            masks |= dict.fromkeys(filter(is_label_file, folder.files), folder.case)
        elif folder.holds is Holds.TISSUE:
            pictures = set(find_images(folder.path))
            companions |= set(filter(_is_picture, folder.files)) - pictures
            named = {
                file for file in folder.files if is_label_file(file) and is_named_as_mask(file)
            }
            beside = pair(sorted(pictures - named), sorted(named)).claimed
            stems = set(map(stem_key, pictures))
            tissue = [
                file for file in sorted(pictures - beside) if by_product_of(file) not in stems
            ]
            images |= dict.fromkeys(tissue, folder.case)
            masks |= dict.fromkeys(sorted(beside), folder.case)
    # A mask in a folder of any other name shows itself by its image's name, or by its own.
    namesakes = Counter(map(stem_key, images))
    for image in list(images):
        key = stem_key(image)
        is_derived = namesakes[key] > 1 or any(part in namesakes for part in _ends_of(key))
        suspect = is_derived or is_named_as_mask(image) or LABEL_WORD.search(key)
        if suspect and not is_slide(image) and looks_like_mask(image):
            del images[image]
    return images, masks, companions


def _ends_of(stem: str) -> list[str]:
    """What is left without some first or last words, as `a` is of `a-lbl` and `mask of a`."""
    gaps = [index for index, letter in enumerate(stem) if letter in "-_. "]
    return [end for gap in gaps for end in (stem[:gap], stem[gap + 1 :])]


def _pair_up(images: Cases, masks: Cases, listing: Listing) -> tuple[list[Sample], list[str]]:
    cases: dict[tuple[str, ...], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((images, masks)):
        for file in sorted(files.keys() - listing.owners.keys()):
            cases[files[file]][side].append(file)
    named = {image: mask for mask, image in listing.owners.items()}
    samples, problems = [], []
    for parts, (own_images, own_masks) in sorted(cases.items()):
        pairing = pair(own_images, own_masks)
        problems += pairing.problems
        for image, *_ in group_by_stem(own_images).values():
            if image in named and image in pairing.masks:
                problems.append(
                    f"{listing.rows[image].place} gives {image.name} the mask {named[image].name}, "
                    f"but {pairing.masks[image]} is named after it too. Keep one."
                )
            mask = named.get(image) or pairing.masks.get(image)
            sample = Sample("/".join((*parts, image.stem)), image, mask, case="/".join(parts))
            if row := listing.rows.get(image):
                sample = replace(
                    sample,
                    patient=row.patient,
                    split=row.split,
                    mpp=row.mpp,
                    mask_kind=row.mask_kind,
                    is_mpp_listed=row.mpp is not None,
                )
            samples.append(replace(sample, mpp=sample.mpp or _own_mpp(image)))
    return sorted(samples, key=lambda sample: sample.name), problems


def _by_ancestor(files: list[Path], sheets: list[Path]) -> dict[Path, list[Path]]:
    """The files at and below the folder of each sheet."""
    below: dict[Path, list[Path]] = {sheet.parent: [] for sheet in sheets}
    for file in files if sheets else ():
        for folder in below.keys() & set(file.parents):
            below[folder].append(file)
    return below


def _case_of(image: Path, root: Path) -> tuple[str, ...]:
    """For an image that only a sheet leads to, which may lie outside the root."""
    parts = image.parent.relative_to(root).parts if image.is_relative_to(root) else ()
    return () if ".." in parts else tuple(p for p in parts if p.lower() not in IMAGE_FOLDERS)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES | SLIDE_SUFFIXES


def _own_mpp(image: Path) -> float | None:
    """A slide's is read when it is opened, and a damaged file is named when its pixels are read."""
    with suppress(NusegError):
        return None if is_slide(image) else image_mpp(image)
    return None


def _gaps(samples: list[Sample], listing: Listing, sheet: Path) -> list[str]:
    """A column that is filled for some images only would let a patient into two splits."""
    problems = []
    for column in ("patient", "split"):
        empty = [sample for sample in samples if not getattr(sample, column)]
        if 0 < len(empty) < len(samples):
            names = [s.image.name + ("" if s.image in listing.rows else " (no row)") for s in empty]
            problems.append(
                f"{sheet} gives a {column} for some images, but not for {some(names)}. "
                "Give one for each, or remove those images."
            )
    return problems


def _unread_note(unread: list[Path], root: Path) -> list[str]:
    if not unread:
        return []
    names = [path.relative_to(root).as_posix() for path in unread]
    hint = " Labels are read from masks/." * any(map(is_label_file, unread))
    return [f"{counted(len(unread), 'file')} in {root} not read: {some(names)}.{hint}"]


def _nothing_to_read(root: Path, folders: list[Folder]) -> NusegError:
    names = [file.relative_to(root).as_posix() for folder in folders for file in folder.files]
    return NusegError(
        f"{root} holds no PNG, JPEG, TIFF or slide of tissue"
        + (f", only {some(names, 5)}" if names else "")
        + f". Put them in it, in folders below it, or in {root / 'images'}."
    )
