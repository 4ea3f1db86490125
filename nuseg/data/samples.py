"""What a data set is, wherever its files came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

Role = Literal["train", "validation", "test"]
MaskKind = Literal["instances", "binary", "inverted", "border", "classes", "partial", "complete"]


@dataclass(frozen=True)
class Sample:
    """One image or slide. `mpp` is its pixel size in microns; `split` is the sheet's own choice.

    `case` is its folder below the data set's, less any `images`, as a POSIX path. `name` is its
    stem, after `case/` if there is a case. `is_mpp_listed` where a sheet gave `mpp`.
    """

    name: str
    image: Path
    mask: Path | None = None
    patient: str | None = None
    split: Role | None = None
    mpp: float | None = None
    case: str = ""
    mask_kind: MaskKind | None = None
    is_mpp_listed: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class DataSet:
    """Samples in order of name. `generated` marks tissue that a program drew."""

    name: str
    samples: tuple[Sample, ...]
    licence: str = "not stated"
    generated: bool = False


def evenly_spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most` of `items`, from first to last, and so not picked by how they look."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]
