"""The one exception that users are meant to read."""

import difflib
from collections.abc import Iterable


class NusegError(Exception):
    """Bad input or a failed run. The message names the file, the cause and the remedy."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> NusegError:
    """The error for a misspelt name, with the closest known one."""
    choices = sorted(known)
    closest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean '{closest[0]}'?" if closest else ""
    return NusegError(f"Unknown {kind} '{name}'.{hint} Known: {', '.join(choices) or 'none'}.")
