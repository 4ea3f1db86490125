"""Whether a user's files have changed.

They are no rule's inputs, since Snakemake takes braces in a file's name for a wildcard.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from nuseg.errors import NusegError
from nuseg.support.litter import is_litter


def inventory(paths: Iterable[Path], skip: Path, read_up_to: int = 0) -> str:
    """A digest of these files and folders, less the folder `skip`.

    A file of up to `read_up_to` bytes counts by its content, and a larger one by size and time.
    """
    digest = hashlib.sha256()
    for path in paths:
        for file in files_in(path, skip) if path.is_dir() else [path]:
            try:
                status = file.stat()
                small = status.st_size <= read_up_to
                digest.update(bytes(file) + b"\0%d\0" % status.st_size)
                digest.update(file.read_bytes() if small else b"%d" % status.st_mtime_ns)
            except OSError as error:
                raise NusegError(f"Cannot read {file}: {error.strerror}. Check it.") from error
    return digest.hexdigest()


def files_in(folder: Path, skip: Path) -> list[Path]:
    """Every file below `folder`, but for `skip` and what the system or Python leaves there."""
    found, seen = [], {skip.resolve(), folder.resolve()}
    for parent, folders, files in os.walk(folder, followlinks=True):
        # `seen` ends any loop of links.
        wanted = [name for name in folders if not is_litter(name) and name != "__pycache__"]
        places = {name: Path(parent, name).resolve() for name in wanted}
        folders[:] = [name for name, place in places.items() if place not in seen]
        seen.update(places.values())
        found += [Path(parent, name) for name in files if not is_litter(name)]
    return sorted(file for file in found if file.is_file())
