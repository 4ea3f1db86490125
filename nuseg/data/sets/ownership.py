"""Which files of a prepared data set nuseg wrote, since only those may be deleted.

The planner asks too, before Snakemake clears the folder, so this imports no reader.
"""

import json
from pathlib import Path

from nuseg.errors import NusegError
from nuseg.support.phrases import some

# Lists the files written. The index cannot, since Snakemake deletes it before running a rule again.
MARKER = ".nuseg-prepared"


def mark_as_ours(folder: Path) -> None:
    (folder / MARKER).write_text(json.dumps(sorted(_files(folder))))


def require_ours(folder: Path, remedy: str) -> None:
    """Refuse a `folder` that holds anything but what `mark_as_ours` found in it."""
    if folder.is_file():
        raise NusegError(f"{folder} is a file. {remedy}")
    marker = folder / MARKER
    ours = json.loads(marker.read_bytes()) if marker.exists() else []
    if foreign := _files(folder) - {*ours, MARKER, ".snakemake_timestamp", ".DS_Store"}:
        raise NusegError(
            f"{folder} holds files that nuseg did not write: {some(sorted(foreign), 3)}. {remedy}"
        )


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}
