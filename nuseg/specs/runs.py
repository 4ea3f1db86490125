"""Plain descriptions of work, which travel as JSON from the workflow to a job."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

SELECTIONS = ("last", "source_val", "oracle")
DEFAULT_BACKBONE = "unet"


@dataclass(frozen=True)
class Recipe:
    """What every method shares within a recipe; config.yaml explains each field."""

    steps: int
    batch: int
    crop: int
    augment: bool
    learning_rate: float
    encoder_share: float
    clip: float
    weight_decay: float
    schedule: str
    standardise: str
    auxiliary_width: int
    snapshots: int
    backbone: dict[str, Any]
    averaged_share: float = 0.0


@dataclass(frozen=True)
class Training:
    """One training, whatever its data. `settings` holds those that differ from the defaults."""

    method: str
    recipe: Recipe
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, order=True)
class Readout:
    """One use of a trained run: a data set's test fold, with or without test-time refinement."""

    dataset: str
    refine: bool = True

    @property
    def name(self) -> str:
        return self.dataset if self.refine else f"{self.dataset}.unrefined"


@dataclass(frozen=True)
class Run:
    """One training of the grid, for one direction and repeat.

    It learns the labels of `source`, which for a ceiling is the direction's target. `target` is
    empty when the method gets no second data set.
    """

    name: str
    source: str
    target: str
    labelled_pct: int
    repeat: int
    split: str
    training: Training
    readouts: tuple[Readout, ...]

    @property
    def datasets(self) -> list[str]:
        names = [self.source, self.target, *(readout.dataset for readout in self.readouts)]
        return [name for name in dict.fromkeys(names) if name]

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        run = json.loads(text)
        training = run.pop("training")
        recipe = Recipe(**training.pop("recipe"))
        readouts = tuple(Readout(**readout) for readout in run.pop("readouts"))
        return cls(**run, training=Training(**training, recipe=recipe), readouts=readouts)
