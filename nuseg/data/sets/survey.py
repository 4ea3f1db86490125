"""A data set together with what is wrong in its layout, so that all of it can be told at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nuseg.data.samples import DataSet
from nuseg.errors import NusegError
from nuseg.support.phrases import counted

_LISTED = 50


@dataclass(frozen=True)
class Survey:
    """`problems` stop training. `notes` are worth knowing and stop nothing.

    `unread` has each file in the searched folders that is neither used nor litter.
    `sheet_problems` are those of `problems` that may hide a pixel size, and so stop prediction too.
    """

    dataset: DataSet
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    sheet_problems: list[str] = field(default_factory=list)


def refuse(name: str, problems: Sequence[str]) -> None:
    """Raise one error for all the problems of a data set, if it has any."""
    if not problems:
        return
    lines = [f"- {problem}" for problem in problems[:_LISTED]]
    if len(problems) > _LISTED:
        lines.append(f"- {len(problems) - _LISTED} more, which `nuseg check` lists.")
    heading = f"Data set '{name}' has {counted(len(problems), 'problem')}:"
    raise NusegError("\n".join([heading, *lines]))
