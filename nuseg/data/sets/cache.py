"""Where downloaded and generated data sets are kept."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from nuseg.errors import NusegError


def cache_folder() -> Path:
    return Path(os.environ.get("NUSEG_CACHE") or user_cache_path("nuseg")).expanduser().absolute()


@contextmanager
def filling_cache(name: str) -> Iterator[None]:
    """Let one job at a time write `name`. The others wait, and then find the work done."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{name}.lock"):
            yield
    except OSError as error:
        raise NusegError(
            f"Cannot write to the cache {folder}: {error.strerror or error}. "
            "Set NUSEG_CACHE to a folder that you can write to, with 3 GB free."
        ) from error
