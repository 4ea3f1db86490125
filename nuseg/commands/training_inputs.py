"""Opening the data that `train` is given, and refusing what cannot work before it starts."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from nuseg.commands.drafts import is_untouched_draft
from nuseg.commands.pixel_sizes import with_pixel_sizes
from nuseg.data.checks.checking import require_sound
from nuseg.data.pixels.appearance import Appearance, appearance_of, doubt_about, require_suitable
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import DataSet, Sample, evenly_spread
from nuseg.data.sets.opening import open_dataset, with_pixel_size
from nuseg.errors import NusegError
from nuseg.inference.scale import ready_made_model
from nuseg.models.model import Model
from nuseg.specs.catalogue import Card
from nuseg.support.phrases import some
from nuseg.training.tiles import mention_unknown_pixel_sizes, pixel_size

log = logging.getLogger(__name__)

LABELLED_LOOKED_AT = 20


def open_inputs(
    card: Card,
    source_names: Sequence[str | Path],
    target_name: str | Path | None,
    mpp: float | None,
    ignore_target_labels: bool,
    start: Model | None,
    device: torch.device,
) -> tuple[list[DataSet], DataSet | None]:
    """The sources, and the target with just those masks that the method is to use."""
    if ignore_target_labels and (card.trained_as or card.target_labels == "required"):
        raise NusegError(
            f"Method '{card.name}' learns from the target's masks. Leave out "
            "--ignore-target-labels, or choose an unsupervised method such as stain_teacher."
        )
    if target_name is None and (card.uses_target or card.trained_as):
        raise NusegError(
            f"Method '{card.name}' needs --target. To learn from the sources alone, add "
            "--method source_instances."
        )
    if not source_names and not start and not card.trained_as:
        raise NusegError("Give labelled data with --source, or start --from general.")

    sources, target = [_less_drafts(open_dataset(name)) for name in source_names], None
    if target_name is not None:
        target = _less_drafts(with_pixel_size(open_dataset(target_name), mpp))
        if ignore_target_labels or card.target_labels == "never":
            target = replace(target, samples=tuple(replace(s, mask=None) for s in target.samples))
    targets = [target] if target else []
    for dataset in sources + targets:
        require_sound(dataset)
    for dataset in targets if card.trained_as else sources:
        if not _labelled([dataset]):
            raise NusegError(
                f"'{dataset.name}' has no masks for {card.name} to learn from. Put them in masks/, "
                "beside images/, or start --from general."
            )
    if target:
        _require_learnable(target, sources, start)
    if target and not mpp and (start or pixel_size(sources)):
        # Images are learnt at the scale at which they will be predicted.
        samples = with_pixel_sizes(start or ready_made_model(device), target.samples)
        target = replace(target, samples=tuple(samples))
        targets = [target]

    model_mpp = start.mpp if start else pixel_size(sources) or pixel_size(targets)
    for dataset in sources:
        mention_unknown_pixel_sizes(dataset, model_mpp, "give it an mpp column in samples.csv")
    for dataset in targets:
        mention_unknown_pixel_sizes(dataset, model_mpp, "give --mpp")
    counts = len(_labelled(sources)), len(_labelled(targets))
    log.info("Using %d source masks and %d target masks.", *counts)
    return sources, target


def _require_learnable(target: DataSet, sources: list[DataSet], start: Model | None) -> None:
    """Adaptation bridges labs, not kinds of microscopy: those need labels of their own."""
    known = set(start.appearances if start else ())
    for dataset in (*sources, target):
        known.update(map(_appearance, evenly_spread(_labelled([dataset]), LABELLED_LOOKED_AT)))
    for sample in target.samples:
        if not sample.mask:
            found = _appearance(sample)
            require_suitable(str(sample.image), found, known)
            if doubt := doubt_about(str(sample.image), found, known):
                log.warning("%s", doubt)


def _less_drafts(dataset: DataSet) -> DataSet:
    """What `suggest` wrote and nobody corrected is a model's guess, and no label."""
    drafts = {s.mask for s in dataset.samples if s.mask and is_untouched_draft(s.mask)}
    if drafts:
        log.warning(
            "Not learning from drafts that nobody has corrected: %s. Save your corrections over "
            "them. Until then their images count as unlabelled.",
            some(sorted(map(str, drafts)), 3),
        )
    samples = (replace(s, mask=None) if s.mask in drafts else s for s in dataset.samples)
    return replace(dataset, samples=tuple(samples))


def _labelled(datasets: Sequence[DataSet]) -> list[Sample]:
    return [sample for dataset in datasets for sample in dataset.samples if sample.mask]


def _appearance(sample: Sample) -> Appearance:
    with open_raster(sample.image, sample.mpp) as raster:
        return appearance_of(raster)
