"""A user's folder as a data set: `images/`, `masks/` and `samples.csv`, or bare images."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nuseg.data.labels.reading import OUTLINE_SUFFIXES, find_masks, is_outline_file
from nuseg.data.pixels.images import (
    IMAGE_SUFFIXES,
    SLIDE_SUFFIXES,
    find_images,
    image_mpp,
    is_slide,
    list_folder,
)
from nuseg.data.samples import DataSet, Sample
from nuseg.data.sets.pairing import fold, group_by_stem, is_named_as_mask, pair, stem_key
from nuseg.data.sets.sheet import SheetRow, read_sheet
from nuseg.data.sets.survey import Survey
from nuseg.errors import NusegError
from nuseg.support.phrases import counted, some

IMAGE_FOLDERS, MASK_FOLDERS = ("images", "image"), ("masks", "mask", "labels")
# Windows hides extensions, so a typed one is often doubled.
SHEET_NAMES = ("samples.csv", "samples.tsv", "samples.csv.csv", "samples.csv.txt")
_READ_SUFFIXES = IMAGE_SUFFIXES | SLIDE_SUFFIXES | OUTLINE_SUFFIXES
_OTHER_SHEETS = ("samples.xlsx", "samples.xls", "samples.ods", "samples.numbers")


def survey_file(path: Path) -> Survey:
    if path.suffix.lower() not in IMAGE_SUFFIXES | SLIDE_SUFFIXES:
        raise NusegError(f"{path} is not an image or a slide. Give the data set's folder.")
    return Survey(DataSet(path.stem, (Sample(path.stem, path, mpp=_own_mpp(path)),)))


def survey_folder(root: Path) -> Survey:
    """Reads names, the sheet and image headers, but no pixels, so one bad file stops nothing."""
    entries = {fold(path.name): path for path in list_folder(root)}
    image_folder = _first(entries, *IMAGE_FOLDERS) or root
    mask_folder = _first(entries, *MASK_FOLDERS)
    images = find_images(image_folder)
    masks = find_masks(mask_folder) if mask_folder else []
    beside = _masks_among(images)
    images = [image for image in images if image not in beside]
    masks += sorted(beside)

    rows, problems = _rows(entries)
    listed = _locate_images(rows, images, [root, image_folder], problems)
    images = sorted({*images, *listed} - set(masks))
    if not images:
        raise NusegError(
            f"{image_folder} holds no PNG, JPEG, TIFF or slide. Put them directly in it, or in "
            f"{root / 'images'}; other folders inside it are not searched."
        )
    named = _locate_masks(listed, masks, [root, mask_folder or root], problems)
    taken = set(named.values())
    images = [image for image in images if image not in taken]
    pairing = pair(images, [mask for mask in masks if mask not in taken])
    problems += pairing.problems
    problems += [
        f"{listed[image].place} gives {image.name} the mask {mask.name}, but "
        f"{pairing.masks[image]} is named after it too. Keep one."
        for image, mask in named.items()
        if image in pairing.masks
    ]
    mask_of = pairing.masks | named

    samples = []
    for image, *_ in group_by_stem(images).values():
        sample = Sample(image.stem, image, mask_of.get(image))
        if row := listed.get(image):
            sample = replace(sample, patient=row.patient, split=row.split, mpp=row.mpp)
        samples.append(replace(sample, mpp=sample.mpp or _own_mpp(image)))
    samples.sort(key=lambda sample: sample.name)
    problems += _gaps(samples, listed, _sheet(entries))
    notes = _unread({image_folder, mask_folder or image_folder}, root, {*images, *masks, *taken})
    if _sheet(entries) and (unlisted := [image.name for image in images if image not in listed]):
        count = counted(len(unlisted), "image")
        notes.append(f"{count} not in the sheet, but used: {some(unlisted)}.")
    return Survey(DataSet(root.resolve().name, tuple(samples)), problems, notes)


def _first(entries: dict[str, Path], *names: str) -> Path | None:
    return next((entries[name] for name in names if name in entries), None)


def _sheet(entries: dict[str, Path]) -> Path | None:
    return _first(entries, *SHEET_NAMES)


def _rows(entries: dict[str, Path]) -> tuple[list[SheetRow], list[str]]:
    if sheet := _sheet(entries):
        try:
            return read_sheet(sheet)
        except NusegError as error:
            return [], [str(error)]
    if workbook := _first(entries, *_OTHER_SHEETS):
        return [], [f"{workbook} is not read. Save it beside itself as samples.csv."]
    return [], []


def _masks_among(images: list[Path]) -> set[Path]:
    """Files such as `a_mask.png` that lie beside their image, and must not pass for tissue."""
    suspects = {path for path in images if is_named_as_mask(path)}
    return set(pair([path for path in images if path not in suspects], suspects).masks.values())


def _locate_images(
    rows: list[SheetRow], images: list[Path], folders: list[Path], problems: list[str]
) -> dict[Path, SheetRow]:
    listed: dict[Path, SheetRow] = {}
    known = group_by_stem(images)
    for row in rows:
        image = _locate(row.image, known, folders)
        if image is None:
            problems.append(
                f"{row.place} names the image '{row.image}', which is not in {folders[-1]}. "
                "Correct the name, or remove the row."
            )
        elif replace(listed.setdefault(image, row), place=row.place) != row:
            problems.append(f"{row.place} names {image.name} a second time. Keep one row.")
    return listed


def _locate_masks(
    listed: dict[Path, SheetRow], masks: list[Path], folders: list[Path], problems: list[str]
) -> dict[Path, Path]:
    owners: dict[Path, Path] = {}
    known = group_by_stem(masks)
    for image, row in listed.items():
        if not row.mask:
            continue
        mask = _locate(row.mask, known, folders[::-1])
        if mask is None or mask == image:
            problems.append(
                f"{row.place} names the mask '{row.mask}', which is not in {folders[-1]}. "
                "Correct the name, or empty the cell."
            )
        elif owners.setdefault(mask, image) != image:
            problems.append(
                f"{row.place} gives {mask.name} to {image.name}, but it is already the mask of "
                f"{owners[mask].name}. Correct one of the rows."
            )
    return {image: mask for mask, image in owners.items()}


def _locate(cell: str, known: dict[str, list[Path]], folders: list[Path]) -> Path | None:
    """The file that a cell means: a path from one of `folders`, a file name or a stem."""
    typed = Path(cell.replace("\\", "/"))
    if not typed.name:
        return None
    has_suffix = typed.suffix.lower() in _READ_SUFFIXES
    namesakes = known.get(stem_key(typed) if has_suffix else fold(typed.name), [])
    with suppress(OSError):  # A cell may be too long to be a path.
        for path in (folder / typed for folder in folders if has_suffix and len(typed.parts) > 1):
            if path.is_file():
                return next((same for same in namesakes if same.samefile(path)), path)
        exact = [path for path in namesakes if fold(path.name) == fold(typed.name)]
        loose = [folder / typed for folder in folders if has_suffix and (folder / typed).is_file()]
        return next(iter(exact or namesakes or loose), None)
    return None


def _own_mpp(image: Path) -> float | None:
    """A slide's is read when it is opened, and a damaged file is named when its pixels are read."""
    with suppress(NusegError):
        return None if is_slide(image) else image_mpp(image)
    return None


def _gaps(samples: list[Sample], listed: dict[Path, SheetRow], sheet: Path | None) -> list[str]:
    """A column that is filled for some images only would let a patient into two splits."""
    problems = []
    for column in ("patient", "split"):
        empty = [sample for sample in samples if not getattr(sample, column)]
        if 0 < len(empty) < len(samples):
            names = [s.image.name + ("" if s.image in listed else " (no row)") for s in empty]
            problems.append(
                f"{sheet} gives a {column} for some images, but not for {some(names)}. "
                "Give one for each, or remove those images."
            )
    return problems


def _unread(folders: set[Path], root: Path, read: set[Path]) -> list[str]:
    notes = []
    used = read | {path.parent for path in read} | folders
    for folder in sorted(folders):
        skipped = [
            path
            for path in list_folder(folder)
            if path not in used and not (folder == root and fold(path.name).startswith("samples."))
        ]
        if skipped:
            hint = " Outlines count as labels in masks/." * any(map(is_outline_file, skipped))
            names = some([path.name + "/" * path.is_dir() for path in skipped])
            notes.append(f"{counted(len(skipped), 'item')} in {folder} not read: {names}.{hint}")
    return notes
