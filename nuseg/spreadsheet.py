"""Users' text in CSV files, kept from being run as a formula by the spreadsheet that opens it."""

import re

# Text that already looks guarded is guarded again, so that `from_text` is an exact inverse.
_RISKY = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")


def as_text(cell: str) -> str:
    return f"'{cell}" if _RISKY.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _RISKY.match(cell) else cell
