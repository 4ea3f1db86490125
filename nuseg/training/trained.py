"""`train_model`: from data sets to a model, for a run of the grid and for `nuseg train` alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from nuseg.data.histology import USUAL_MPP
from nuseg.data.pixels.appearance import Appearance, appearance_of
from nuseg.data.pixels.slides import Picture
from nuseg.data.samples import DataSet, evenly_spread
from nuseg.models.devices import memory_advice
from nuseg.models.model import Model, load_inference_state, own_standardiser
from nuseg.models.staining import stain_range
from nuseg.models.tensor_files import read_tensors
from nuseg.specs.catalogue import find_method
from nuseg.specs.runs import Training
from nuseg.training.domain import Tile
from nuseg.training.loop import Outcome, fit
from nuseg.training.provenance import provenance
from nuseg.training.tiles import labelled_tiles, pixel_size, unlabelled_tiles
from nuseg.training.trainer import Trainer

# A model knows a kind of image if this share of the tiles looked at, or any whole set, is of it.
TILES_LOOKED_AT, LEAST_SHARE = 40, 0.1


@dataclass(frozen=True)
class Trained:
    """A finished training. `target` holds its tiles, even if the method did not use them."""

    trainer: Trainer
    outcome: Outcome
    target: list[Tile]
    _final: Model

    def model(self, step: int | None = None) -> Model:
        """The model for the target, at a snapshot or the end. It shares weights with the last."""
        snapshot = self.outcome.snapshots[step or self.trainer.steps_done]
        load_inference_state(self._final.networks, read_tensors(snapshot))
        return self._final

    def provenance(self) -> dict[str, Any]:
        return provenance(self.trainer.device) | {
            "training": asdict(self.trainer.training),
            "settings": self.trainer.settings,
            "tiles": self.trainer.data_checksums,
            "train_seconds": round(self.outcome.seconds, 2),
        }


def train_model(
    training: Training,
    sources: Sequence[DataSet],
    target: DataSet | None,
    work: Path,
    device: torch.device,
    *,
    start: Model | None = None,
    shares: Sequence[float] | None = None,
    mpp: float | None = None,
    title: str = "Training",
) -> Trained:
    """Learn the labels of `sources` and adapt to `target`, of which only the given masks are read.

    Crops come from each source in proportion to `shares`, by default equally, before a method's
    preference for crowded ones. Training goes on from `start`, at its pixel size, if that is given.
    Otherwise the pixel size is `mpp`, or the sources' own. The folder `work` holds the snapshots,
    and checkpoints to resume from.
    """
    recipe, targets = training.recipe, [target] if target else []
    mpp = start.mpp if start else mpp or pixel_size(sources) or pixel_size(targets)
    groups = [labelled_tiles(source, mpp) for source in sources]
    source_tiles = [
        replace(tile, weight=share / len(tiles))
        for tiles, share in zip(groups, shares or [1] * len(groups), strict=True)
        for tile in tiles
    ]
    target_tiles = []
    if target:
        target_tiles = labelled_tiles(target, mpp)
        target_tiles += unlabelled_tiles(target, mpp, recipe.crop, training.seed)
    if find_method(training.method).uses_target:
        groups.append(target_tiles)

    with memory_advice(recipe):
        trainer = Trainer(training, source_tiles, target_tiles, device, start, mpp or USUAL_MPP)
        outcome = fit(trainer, work, title, curves=work / "tensorboard")

    method = trainer.method.eval()
    standardise = method.standardise_target
    if recipe.standardise == "own" and target and not method.uses_target and not start:
        standardise = own_standardiser((tile.image for tile in target_tiles), device)
    seen = [[tile.image for tile in evenly_spread(tiles, TILES_LOOKED_AT)] for tiles in groups]
    kinds = {kind for images in seen for kind in _appearances(images)}
    final = Model(
        method,
        standardise,
        training.method,
        mpp,
        appearances=tuple(sorted(kinds.union(start.appearances if start else ()))),
        stains=stain_range((i for images in seen for i in images), start.stains if start else None),
    )
    return Trained(trainer, outcome, target_tiles, final)


def _appearances(images: Sequence[Any]) -> list[Appearance]:
    counts = Counter(appearance_of(Picture(image)) for image in images)
    del counts[Appearance.BLANK]
    return [kind for kind, count in counts.items() if count >= LEAST_SHARE * counts.total()]
