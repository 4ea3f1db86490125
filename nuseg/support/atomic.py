"""Writes that leave the old file or the new one, never a part of either."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nuseg.errors import NusegError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write a file or folder to; it becomes `path` on success.

    A folder replaces no folder that holds anything, so the caller decides what may be deleted.
    """
    # The suffix is kept because writers choose their format by it.
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_file():
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise NusegError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the disk's free space and the folder's permissions, then run again."
        ) from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        elif draft.exists():
            draft.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())
