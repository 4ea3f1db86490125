"""Which prediction belongs to which true labels, in folders of masks and in data sets."""

import logging
import os
from dataclasses import dataclass, replace
from operator import eq
from pathlib import Path

from nuseg.data.labels.reading import LABEL_SUFFIXES, is_label_file, is_outline_file
from nuseg.data.pixels.images import SLIDE_SUFFIXES
from nuseg.data.samples import MaskKind
from nuseg.data.sets.listing import sheet_among
from nuseg.data.sets.pairing import bare_key, by_product_of, fold, is_named_as_mask, pair, stem_key
from nuseg.data.sets.sheet import SheetRow, read_sheet
from nuseg.data.sets.walking import IMAGE_FOLDERS, MASK_FOLDERS, Folder, Holds, walk
from nuseg.errors import NusegError
from nuseg.support.phrases import counted, some

log = logging.getLogger(__name__)

_OUTLINES = "outlines"

Case = tuple[str, ...]


@dataclass(frozen=True)
class Truth:
    """Someone's labels, with what a data set knows about them. An unlabelled image has no mask."""

    mask: Path | None
    case: Case = ()
    image: Path | None = None
    mpp: float | None = None
    kind: MaskKind | None = None


def match(
    predicted: Path, truth: str | os.PathLike[str]
) -> tuple[dict[str, tuple[Path, Truth]], list[str]]:
    """Each prediction and its truth by the prediction's name, and whatever does not pair up."""
    truths, problems = _truths(truth)
    if predicted.is_file() and len(truths) == 1:
        return {predicted.stem: (predicted, truths[0])}, problems
    guesses = _label_files(predicted, _folders(predicted))

    # Files that were predicted one by one are in no case, and then their stems must do.
    def key(case: Case) -> Case:
        return tuple(map(fold, case)) if guessed & known else ()

    guessed = {tuple(map(fold, case)) for case in guesses.values()}
    known = {tuple(map(fold, true.case)) for true in truths}
    cases: dict[Case, tuple[list[Path], list[Truth]]] = {}
    for guess, case in guesses.items():
        cases.setdefault(key(case), ([], []))[0].append(guess)
    for true in truths:
        cases.setdefault(key(true.case), ([], []))[1].append(true)

    pairs, unscored = {}, []
    for case, (own_guesses, own_truths) in cases.items():
        found = _pair_case(own_guesses, own_truths, problems)
        for guess in own_guesses:
            if guess in found and found[guess].mask:
                pairs["/".join((*guesses[guess], guess.stem))] = guess, found[guess]
            elif guess in found or (case and not own_truths):
                unscored.append(str(guess))
            else:
                problems.append(f"{guess} has no true mask in {truth}. Add one, or remove it.")
    if unscored:
        count = counted(len(unscored), "prediction")
        log.warning("Left out %s of what has no labels: %s.", count, some(unscored, 5))
    return dict(sorted(pairs.items())), problems


def _pair_case(guesses: list[Path], truths: list[Truth], problems: list[str]) -> dict[Path, Truth]:
    """A prediction is named after the image, or else after its true mask."""
    stems = set(map(bare_key, guesses))
    named: dict[Path, Truth] = {}
    for true in truths:
        if true.image and bare_key(true.image) in stems:
            named[true.image] = true
        elif true.mask:
            named[true.mask] = true
    pairing = pair(guesses, named, noun="prediction")
    problems += pairing.problems
    return {guess: named[file] for guess, file in pairing.masks.items()}


def _truths(truth: str | os.PathLike[str]) -> tuple[list[Truth], list[str]]:
    path = Path(truth).expanduser()
    root = path.resolve().parent if fold(path.resolve().name) in MASK_FOLDERS else path
    if root != path and _is_data_set(root):
        truths, problems = _of_data_set(root)
        home = path.resolve()
        if any(true.mask and true.mask.is_relative_to(home) for true in truths):
            return [t for t in truths if not t.mask or t.mask.is_relative_to(home)], problems
    folders = _folders(path) if path.exists() else []
    if not folders or _shows_tissue(folders):
        return _of_data_set(truth)

    sheet = sheet_among(folders[0].files) or sheet_among(root.glob("*"))
    rows, problems = read_sheet(sheet) if sheet else ([], [])
    by_stem: dict[str, dict[Case, SheetRow]] = {}
    for listed in rows:
        case, stem = _named_by(listed)
        by_stem.setdefault(stem, {})[case] = listed
    truths = [Truth(mask, case) for mask, case in _label_files(path, folders).items()]
    for index, true in enumerate(truths):
        by_case = by_stem.get(bare_key(true.mask), {}) if true.mask else {}
        case = tuple(map(fold, true.case))
        # Either path may start higher up than the other, so their ends must agree.
        ends = (
            by_case[own] for own in by_case if all(map(eq, own[::-1], case[::-1], strict=False))
        )
        if row := by_case.get(case) or next(ends, None):
            truths[index] = replace(true, mpp=row.mpp, kind=row.mask_kind)
    return truths, problems


def _named_by(row: SheetRow) -> tuple[Case, str]:
    """The case and the `bare_key` of a row's mask, whose image is not at hand."""
    image, mask = (Path(cell.replace("\\", "/")) for cell in (row.image, row.mask or row.image))
    folders = map(fold, mask.parent.parts or image.parent.parts)
    has_suffix = mask.suffix.lower() in LABEL_SUFFIXES | SLIDE_SUFFIXES
    return (
        tuple(name for name in folders if name not in IMAGE_FOLDERS + MASK_FOLDERS),
        bare_key(mask if has_suffix else Path(f"{mask.name}.tif")),
    )


def _of_data_set(data: str | os.PathLike[str]) -> tuple[list[Truth], list[str]]:
    from nuseg.data.sets.opening import survey

    found = survey(data if isinstance(data, str) else Path(data))
    samples = found.dataset.samples
    if not any(sample.mask for sample in samples):
        raise NusegError(f"{data} has no labels. Put them in masks/, named after their images.")
    truths = [Truth(s.mask, Path(s.case).parts, s.image, s.mpp, s.mask_kind) for s in samples]
    return truths, found.problems


def _is_data_set(folder: Path) -> bool:
    return any(fold(entry.name) in IMAGE_FOLDERS for entry in folder.glob("*"))


def _shows_tissue(folders: list[Folder]) -> bool:
    """Whether these are the folders of a data set with its images, and not of labels alone."""
    is_laid_out = any(fold(folder.path.name).endswith(IMAGE_FOLDERS) for folder in folders[1:])
    pictures = [folder.files for folder in folders if folder.holds is Holds.TISSUE]
    stems = {bare_key(f) for files in pictures for f in files if not is_outline_file(f)}
    masks = _files_in([folder for folder in folders if folder.holds is Holds.MASKS])
    return (
        is_laid_out or any(map(_masks_beside, pictures)) or bool(stems & set(map(bare_key, masks)))
    )


def _folders(path: Path) -> list[Folder]:
    return [Folder(path.parent, (), Holds.MASKS, [path])] if path.is_file() else list(walk(path))


def _label_files(root: Path, folders: list[Folder]) -> dict[Path, Case]:
    """Of a prediction or a data set, its masks/ is meant, and its outlines/ for the slides."""
    masks = _files_in([folder for folder in folders if folder.holds is Holds.MASKS])
    drawn = {(case, stem_key(file)) for file, case in masks.items()}
    outlined = [f for f in folders if _OUTLINES in f.case and f.holds is not Holds.MASKS]
    for file, named in _files_in(outlined).items():
        place = named.index(_OUTLINES)
        case = named[:place] + named[place + 1 :]
        if is_outline_file(file) and (case, stem_key(file)) not in drawn:
            masks[file] = case
    loose = [
        replace(folder, files=_masks_beside(folder.files) or folder.files) for folder in folders
    ]
    masks = masks or _files_in([f for f in loose if f.holds is Holds.TISSUE]) or _files_in(loose)
    if not masks:
        raise NusegError(f"{root} holds no masks or outlines. Give the folder that they are in.")
    return masks


def _files_in(folders: list[Folder]) -> dict[Path, Case]:
    files = {file: f.case for f in folders for file in f.files if is_label_file(file)}
    stems = set(map(bare_key, files))
    return {file: case for file, case in files.items() if by_product_of(file) not in stems}


def _masks_beside(files: list[Path]) -> list[Path]:
    """Those such as `a_mask.png`, if a picture of their name lies beside them."""
    masks = [file for file in files if is_label_file(file) and is_named_as_mask(file)]
    pictures = [file for file in files if is_label_file(file) and not is_named_as_mask(file)]
    return masks if pair(pictures, masks).claimed else []
