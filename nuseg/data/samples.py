"""What a data set is, wherever its files came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Role = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Sample:
    """One image or slide. `mpp` is its pixel size in microns; `split` is the sheet's own choice."""

    name: str
    image: Path
    mask: Path | None = None
    patient: str | None = None
    split: Role | None = None
    mpp: float | None = None


@dataclass(frozen=True)
class DataSet:
    """Samples in order of name. `generated` marks tissue that a program drew."""

    name: str
    samples: tuple[Sample, ...]
    licence: str = "not stated"
    generated: bool = False
