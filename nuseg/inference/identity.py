"""What tells one input from another, wherever it lies and whatever it is called."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError

# A larger file is known by its size and by this many bytes, taken evenly from first to last.
_BYTES_READ, _PARTS = 64 * 2**20, 256


@dataclass(frozen=True)
class Identity:
    content: str
    bytes: int
    modified: int

    def is_that_of(self, job: dict[str, Any]) -> bool:
        """Whether an earlier `job` read this content. Version 0.2.0 recorded no digest."""
        if "content" in job:
            return bool(job["content"] == self.content)
        return (job["bytes"], job["modified"]) == (self.bytes, self.modified)

    def is_unchanged_since(self, job: dict[str, Any]) -> bool:
        """An edit to a large file may miss the bytes that are read, but not its time."""
        wholly_read = self.bytes <= _BYTES_READ
        return self.is_that_of(job) and (wholly_read or job["modified"] == self.modified)


def identify(path: Path) -> Identity:
    try:
        status = path.stat()
        digest = hashlib.sha256(b"%d" % status.st_size)
        with path.open("rb") as file:
            if status.st_size <= _BYTES_READ:
                digest.update(file.read())
            else:
                length = _BYTES_READ // _PARTS
                for part in range(_PARTS):
                    file.seek((status.st_size - length) * part // (_PARTS - 1))
                    digest.update(file.read(length))
    except OSError as error:
        raise NusegError(
            f"Cannot open {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    return Identity(digest.hexdigest(), status.st_size, status.st_mtime_ns)


def place_of(path: Path | str) -> Path:
    """Equal for all spellings of a path, but not for two links to one file."""
    return Path(path).parent.resolve() / Path(path).name
