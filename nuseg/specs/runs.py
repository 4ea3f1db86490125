"""Plain descriptions of work, which travel as JSON from the workflow to a job."""

import json
from dataclasses import MISSING, asdict, dataclass, field
from typing import Any, Literal, Self

SELECTIONS = ("last", "source_val", "oracle")
DEFAULT_BACKBONE = "unet"


def _key(description: str, default: Any = MISSING, **limits: float) -> Any:
    """A key of config.yaml. The planner hands this to pydantic, which no job need then import."""
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True)
class Recipe:
    """What every method shares within a recipe. All but `backbone` are keys of config.yaml."""

    steps: int = _key("Training steps", ge=1)
    batch: int = _key("Crops of each domain in a step", ge=1)
    crop: int = _key("The side of a crop in pixels; a smaller image is used whole", ge=1)
    augment: bool = _key("Whether crops are flipped and turned")
    learning_rate: float = _key("The segmenter's peak learning rate", gt=0)
    encoder_share: float = _key("The share of that rate at which an encoder learns", ge=0)
    clip: float = _key("The largest norm of the segmenter's gradient; 0 is no limit", ge=0)
    weight_decay: float = _key("AdamW's weight decay", ge=0)
    schedule: Literal["one_cycle", "constant"] = _key(
        "The course of the learning rate: `one_cycle` or `constant`"
    )
    standardise: Literal["source", "own"] = _key(
        "`source`: by the source's statistics alone; `own`: each data set by its own"
    )
    auxiliary_width: int = _key(
        "The width of the reconstruction network and discriminators; 64 in the paper", ge=1
    )
    snapshots: int = _key("How many sets of weights the selection rules choose among", ge=1)
    backbone: dict[str, Any] = _key("The entry of `backbones` in use")  # noqa: RUF009
    averaged_share: float = _key(
        "The share of the last steps whose weights are averaged into the model; by default, 0",
        0.0,
        ge=0,
        le=1,
    )
    exposure: float = _key(
        "The largest factor by which a source crop is brightened or dimmed; by default, 1",
        1.0,
        ge=1,
    )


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
    empty when the method gets no second data set. A `trial` is scored on no test image.
    """

    name: str
    source: str
    target: str
    labelled_pct: int
    repeat: int
    split: str
    training: Training
    readouts: tuple[Readout, ...]
    trial: bool = False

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
