"""Which files the rows of a sample sheet mean."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nuseg.data.labels.reading import LABEL_SUFFIXES
from nuseg.data.pixels.images import SLIDE_SUFFIXES
from nuseg.data.sets.pairing import fold, stem_key
from nuseg.data.sets.sheet import SheetRow, read_sheet
from nuseg.data.sets.walking import IMAGE_FOLDERS, MASK_FOLDERS
from nuseg.errors import NusegError
from nuseg.support.phrases import some

# Windows hides extensions, so a typed one is often doubled.
SHEET_NAMES = ("samples.csv", "samples.tsv", "samples.csv.csv", "samples.csv.txt")
_WORKBOOKS = ("samples.xlsx", "samples.xls", "samples.ods", "samples.numbers")


def sheet_among(files: Iterable[Path]) -> Path | None:
    by_name = {fold(path.name): path for path in files}
    return next((by_name[name] for name in (*SHEET_NAMES, *_WORKBOOKS) if name in by_name), None)


class Listing:
    """What the sheets of a folder say: a row for each image in them, and the masks they name."""

    def __init__(self) -> None:
        self.rows: dict[Path, SheetRow] = {}
        self.owners: dict[Path, Path] = {}
        self.problems: list[str] = []

    def add(self, sheet: Path, images: Sequence[Path], masks: Sequence[Path]) -> None:
        """`images` and `masks` are those at and below the sheet's folder."""
        image_finder = _Finder(sheet.parent, images, IMAGE_FOLDERS)
        mask_finder = _Finder(sheet.parent, masks, MASK_FOLDERS)
        tissue = set(images)
        for row in self._read(sheet):
            image = self._one(image_finder.find(row.image), row, "image", row.image)
            if image is None:
                continue
            if replace(self.rows.setdefault(image, row), place=row.place) != row:
                self.problems.append(f"{row.place} names {image.name} a second time. Keep one row.")
            elif row.mask:
                found = [path for path in mask_finder.find(row.mask, image) if path != image]
                mask = self._one(
                    [p for p in found if p not in tissue] or found, row, "mask", row.mask
                )
                if mask and self.owners.setdefault(mask, image) != image:
                    self.problems.append(
                        f"{row.place} gives {mask.name} to {image.name}, but it is already the "
                        f"mask of {self.owners[mask].name}. Correct one of the rows."
                    )

    def _read(self, sheet: Path) -> list[SheetRow]:
        try:
            if fold(sheet.name) in _WORKBOOKS:
                raise NusegError(f"{sheet} is not read. Save it beside itself as samples.csv.")
            rows, problems = read_sheet(sheet)
        except NusegError as error:
            rows, problems = [], [str(error)]
        self.problems += problems
        return rows

    def _one(self, found: list[Path], row: SheetRow, kind: str, cell: str) -> Path | None:
        if len({path.parent for path in found}) == 1:
            return found[0]
        self.problems.append(
            f"{row.place} names the {kind} '{cell}', which "
            + (
                f"fits {some([str(path) for path in found], 3)}. Write its folder before it."
                if found
                else "is not in the sheet's folder. Correct the name, or remove it."
            )
        )
        return None


class _Finder:
    """Files by a path from the sheet's folder, or else by the longest ending of one."""

    def __init__(self, home: Path, files: Sequence[Path], usual: Sequence[str]) -> None:
        self._home, self._usual = home, usual
        self._by_place = {path.absolute(): path for path in files}
        self._by_ending: dict[tuple[str, ...], list[Path]] = {}
        for path in files:
            for ending in self._endings(path.relative_to(home).parent, stem_key(path)):
                self._by_ending.setdefault(ending, []).append(path)

    def find(self, cell: str, beside: Path | None = None) -> list[Path]:
        """The files that fit best. A bare name is first looked for in the case of `beside`."""
        typed = Path(cell.replace("\\", "/"))
        has_suffix = typed.suffix.lower() in LABEL_SUFFIXES | SLIDE_SUFFIXES
        with suppress(OSError):  # A cell may be too long to be a path.
            for path in (self._home / folder / typed for folder in (*self._usual, "")):
                if has_suffix and path.is_file() and path.absolute() in self._by_place:
                    return [self._by_place[path.absolute()]]
            if has_suffix and (path := self._home / typed).is_file():
                return [self._same(path, stem_key(typed))]
        folder = typed.parent
        if beside and beside.is_relative_to(self._home) and not folder.parts:
            folder = beside.relative_to(self._home).parent
        for ending in self._endings(folder, stem_key(typed) if has_suffix else fold(typed.name)):
            if found := self._by_ending.get(ending):
                return [path for path in found if fold(path.name) == fold(typed.name)] or found
        return []

    def _same(self, path: Path, stem: str) -> Path:
        """The known file that another path leads to, if any does."""
        return next(
            (same for same in self._by_ending.get((stem,), []) if same.samefile(path)), path
        )

    @staticmethod
    def _endings(folder: Path, stem: str) -> list[tuple[str, ...]]:
        """From the whole path, which "" anchors at the sheet, down to the stem alone."""
        case = [fold(part) for part in folder.parts]
        parts = ("", *(part for part in case if part not in IMAGE_FOLDERS + MASK_FOLDERS), stem)
        return [parts[start:] for start in range(len(parts))]
