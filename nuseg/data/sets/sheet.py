"""The sample sheet, `samples.csv`, as people and spreadsheets save it."""

import csv
import difflib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import get_args

from nuseg.data.pixels.images import BELIEVABLE_MPP, is_believable
from nuseg.data.samples import MaskKind, Role
from nuseg.data.sets.pairing import fold
from nuseg.errors import NusegError, unknown_name
from nuseg.support.spreadsheet import from_text

MAX_BYTES = 50_000_000
MAX_ROWS = 200_000
COLUMNS = ("image", "mask", "patient", "split", "mpp", "mask_kind")
_HEADER_WITHIN_LINES = 50
# Headings, once case, punctuation, units and a closing "id", "name", "file" or "path" are gone.
_HEADINGS = {
    **dict.fromkeys(("images", "file", "slide"), "image"),
    **dict.fromkeys(("masks",), "mask"),
    **dict.fromkeys(("patients", "case", "subject"), "patient"),
    **dict.fromkeys(("maskkind", "masktype", "labelkind"), "mask_kind"),
}
# Headings of the pixel size, as bare letters: those that state it, and those that may.
_UNIT, _PIXEL = "(um|microns?|micromet(er|re)s?)", "(px|pix|pixels?)"
_IN_MICRONS = f"(in)?{_UNIT}((per)?{_PIXEL})?"
_MPP = re.compile(
    f"(mpp|{_PIXEL}(size|spacing|width|pitch)|physicalsize)[xy]?({_IN_MICRONS}|mpp)?"
    f"|(resolution|res|spacing|scale|{_PIXEL}resolution)[xy]?({_IN_MICRONS}|mpp)"
    f"|{_UNIT}(per)?{_PIXEL}"
)
_PERHAPS_MPP = re.compile(
    f"resolution|spacing|scale|.*mpp|mpp.*|.*{_PIXEL}(size|spacing|resolution|(per)?{_UNIT}).*"
)
_ROLES: dict[str, Role] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
_EMPTY = frozenset({"", "-", "\N{EN DASH}", "na", "n/a", "#n/a", "nan", "none", "null"})


@dataclass(frozen=True)
class SheetRow:
    """`place` names the file and line, for messages."""

    place: str
    image: str
    mask: str | None
    patient: str | None
    split: Role | None
    mpp: float | None
    mask_kind: MaskKind | None = None


def read_sheet(path: Path) -> tuple[list[SheetRow], list[str]]:
    """The rows and every problem in them. A sheet that cannot be read at all raises."""
    rows, problems = [], []
    spellings: dict[str, str] = {}
    for line, cells in _records(path):
        place = f"{path}, line {line}"
        if not cells["image"]:
            problems.append(f"{place} names no image. Fill it in, or remove the row.")
            continue
        patient = " ".join(cells["patient"].split())
        # "P1" and "p1" are one person, who must not end up in two splits.
        patient = spellings.setdefault(fold(patient), patient)
        split = _role(cells["split"], place, problems)
        mpp = _mpp(cells["mpp"], place, problems)
        kind = _kind(cells["mask_kind"], place, problems)
        mask = cells["mask"] or None
        rows.append(SheetRow(place, cells["image"], mask, patient or None, split, mpp, kind))
    return rows, problems


def mask_kind_named(name: str) -> MaskKind:
    kinds: dict[str, MaskKind] = {kind: kind for kind in get_args(MaskKind)}
    if name.strip().lower() not in kinds:
        raise unknown_name("mask_kind", name, kinds)
    return kinds[name.strip().lower()]


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each filled row below the header, with its line number."""
    lines = io.StringIO(_text(path), newline="").readlines()
    try:
        start, delimiter, header = _find_header(lines, path)
        columns = _columns(header, path)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        for count, row in enumerate(reader, start=1):
            cells = [from_text(cell.strip()) for cell in row]
            if not any(cells) or cells == header or cells[0].startswith("# "):
                continue
            line = start + reader.line_num
            if count > MAX_ROWS:
                raise _too_large(path)
            if any(cells[len(header) :]):
                raise NusegError(
                    f"{path}, line {line} has more cells than the header. Put quotes around a "
                    f"value that holds '{delimiter}', and write decimals with a point."
                )
            record = dict.fromkeys(COLUMNS, "")
            for column, index in columns.items():
                if index < len(cells) and cells[index].lower() not in _EMPTY:
                    record[column] = cells[index]
            yield line, record
    except csv.Error as error:
        raise NusegError(
            f"{path} is not valid CSV: {error}. Look for a stray quote, or save it again as CSV."
        ) from error


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(path)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise NusegError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise NusegError(
            f"{path} cannot be opened: {error.strerror}. Check its permissions."
        ) from error


def _too_large(path: Path) -> NusegError:
    return NusegError(
        f"{path} is past the limit for a sample sheet, {MAX_ROWS:,} rows or "
        f"{MAX_BYTES // 10**6} MB. Divide the data set, or remove columns that nuseg does not read."
    )


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The line that names the most known columns, the separator that shows them, and its cells."""
    best, found = 0, None
    for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            known = {_heading(cell) for cell in cells} & set(COLUMNS)
            if "image" in known and len(known) > best:
                best, found = len(known), (number, delimiter, [cell.strip() for cell in cells])
    if found is None:
        raise NusegError(
            f"{path} has no column named 'image'. Start it with a header such as "
            f"'{','.join(COLUMNS)}'; only 'image' is required."
        )
    return found


def _columns(header: list[str], path: Path) -> dict[str, int]:
    """Where each known column is. Others are the user's own, unless they look like a slip."""
    columns: dict[str, int] = {}
    for column in COLUMNS:
        places = (
            [index for index, cell in enumerate(header) if cell.lower() == column]
            or [index for index, cell in enumerate(header) if _plain(cell) == column]
            or [index for index, cell in enumerate(header) if _heading(cell) == column]
        )
        if len(places) > 1:
            rivals = " and ".join(f"'{header[index]}'" for index in places)
            raise NusegError(f"{path} has the columns {rivals}. Name only one of them '{column}'.")
        if places:
            columns[column] = places[0]
    missing = [column for column in COLUMNS if column not in columns]
    for cell in header:
        if "mpp" in missing and _PERHAPS_MPP.fullmatch(_letters(cell)):
            raise NusegError(
                f"{path} has a column '{cell}', which may be the pixel size. Name it 'mpp' if it "
                "holds microns per pixel, and otherwise add an mpp column, which may be empty."
            )
        if close := difflib.get_close_matches(_plain(cell), missing, n=1, cutoff=0.8):
            raise NusegError(
                f"{path} has a column '{cell}'. Did you mean '{close[0]}'? "
                "Correct it, or give it a name that cannot be mistaken for that."
            )
    return columns


def _heading(cell: str) -> str:
    plain = _plain(cell)
    return "mpp" if _MPP.fullmatch(_letters(cell)) else _HEADINGS.get(plain, plain)


def _letters(cell: str) -> str:
    return re.sub("[^a-z]", "", re.sub("[µμ]", "u", cell.lower()))


def _plain(cell: str) -> str:
    letters = re.sub(r"[(\[].*|[^a-z]", "", cell.lower())
    return re.sub(r"(?<=.)(id|name|file|filename|path)$", "", letters)


def _role(cell: str, place: str, problems: list[str]) -> Role | None:
    if cell and cell.lower() not in _ROLES:
        problems.append(f"{place} has the split '{cell}'. Use train, validation or test.")
    return _ROLES.get(cell.lower())


def _kind(cell: str, place: str, problems: list[str]) -> MaskKind | None:
    try:
        return mask_kind_named(cell) if cell else None
    except NusegError as error:
        problems.append(f"{place}: {error}")
        return None


def _mpp(cell: str, place: str, problems: list[str]) -> float | None:
    """A comma can only be a decimal point here, since no pixel is a thousand microns wide."""
    if not cell:
        return None
    number = re.sub(r"\s*([µμu]m|microns?)(\s*/\s*(px|pixel))?$", "", cell, flags=re.IGNORECASE)
    try:
        mpp = float(number.replace(",", "."))
    except ValueError:
        mpp = 0.0
    if is_believable(mpp):
        return mpp
    problems.append(
        f"{place} has the mpp '{cell}'. Give microns per pixel, from {BELIEVABLE_MPP[0]} to "
        f"{BELIEVABLE_MPP[1]}: about 0.25 at 40x and 0.5 at 20x."
    )
    return None
