"""What operating systems, archives and office programs leave in a user's folders."""

_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _NAMES
