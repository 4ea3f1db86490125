"""Whether a user's path is missing, as opposed to out of reach."""

from pathlib import Path


def is_present(path: Path) -> bool:
    """Raises if the system refuses to look, where `Path.exists` would call the path missing."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True
