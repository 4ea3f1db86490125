"""CSV files, and users' text in them kept from being run as a formula by a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

# Text that already looks guarded is guarded again, so that `from_text` is an exact inverse.
_RISKY = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")


def as_text(cell: str) -> str:
    return f"'{cell}" if _RISKY.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _RISKY.match(cell) else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
