"""One training step, the same for every method."""

import copy
import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from nuseg.data.histology import USUAL_MPP
from nuseg.errors import NusegError
from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.loading import build_method
from nuseg.models.model import Model, inference_state, load_inference_state
from nuseg.specs.catalogue import find_method
from nuseg.specs.runs import Training
from nuseg.training.averaging import WeightAverage
from nuseg.training.crops import CropStream
from nuseg.training.domain import Domain, Tile
from nuseg.training.pseudo_labels import windows_to_label
from nuseg.training.replay import Replayer

log = logging.getLogger(__name__)

RISING_SHARE = 0.1
CALIBRATION_BATCHES = 100


class Trainer:
    """A method with its data and optimiser. Target labels that it may not see are dropped.

    It goes on from the segmenter and input scaling of `start`, if given. `mpp` is the tiles'.
    """

    def __init__(
        self,
        training: Training,
        source: Sequence[Tile],
        target: Sequence[Tile] = (),
        device: torch.device | str = "cpu",
        start: Model | None = None,
        mpp: float = USUAL_MPP,
    ) -> None:
        self.training, self.start, self.mpp = training, start, mpp
        self.recipe = recipe = training.recipe
        self.device = torch.device(device)
        torch.manual_seed(training.seed)
        self.method = build_method(
            training.method, recipe.backbone, recipe.auxiliary_width, training.settings, bool(start)
        ).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if start:
            self.method.segmenter.load_state_dict(start.networks.segmenter.state_dict())
        if not source and (self.method.needs_source or not start):
            raise NusegError(f"Method '{training.method}' needs a labelled source. Give --source.")
        self._load_data(source, _visible_target(self.method, training.method, target))
        self.optimiser = self._build_optimiser()
        self._segmenter_weights = list(self.method.segmenter.parameters())
        first_averaged = recipe.steps - max(0, round(recipe.averaged_share * recipe.steps) - 1)
        self.average = WeightAverage(inference_state(self.method), first_averaged)
        warm_up = max(self.method.warm_up * recipe.steps, self.method.least_warm_up_steps)
        # With no true labels, there is nothing to warm up on.
        has_labels = self._streams.keys() & {"source", "labelled_target"}
        self.warm_up_steps = math.ceil(warm_up) if has_labels else 0
        if self.pseudo_labelled and self.warm_up_steps >= recipe.steps:
            log.warning(
                "All %d steps are warm-up, so nothing is learnt from the unlabelled images.",
                recipe.steps,
            )
        self.steps_done = 0
        self._position = torch.zeros(1, dtype=torch.int64, device=self.device)
        self._replayer = Replayer(self._update) if self.device.type == "cuda" else None

    @property
    def settings(self) -> dict[str, Any]:
        """All of the method's settings, defaults included."""
        return find_method(self.training.method).defaults | self.training.settings

    def step(self) -> Terms:
        """Train for one step. The terms' values stay on the device, so nothing waits for it."""
        self._position.fill_(self.steps_done)
        self._schedule_learning_rates()
        if self.pseudo_labelled and self.steps_done == self.warm_up_steps:
            self._pseudo_label(self.pseudo_labelled)
        terms = (self._replayer or self._update)(self.steps_done < self.warm_up_steps)
        self.steps_done += 1
        self.average.add(self.steps_done)
        return terms

    def batch(self, warming_up: bool = False) -> Batch:
        crops = {
            name: stream.crops(self._position)
            for name, stream in self._streams.items()
            if not (warming_up and name == "pseudo_labelled")
        }
        return Batch(
            source_crops=crops.get("source"),
            target_crops=crops.get("target"),
            labelled_target=crops.get("labelled_target"),
            progress=self._position[0] / self.recipe.steps,
            warming_up=warming_up,
            pseudo_labelled=crops.get("pseudo_labelled"),
        )

    def snapshot(self) -> dict[str, Tensor]:
        """The weights that would be saved as the model now. Training goes on unaffected."""
        state = inference_state(self.method) | self.average.after(self.steps_done)
        target = self._streams.get("target")
        if not target or type(self.method).calibrate is Method.calibrate:
            return state
        method = copy.deepcopy(self.method)
        load_inference_state(method, state)
        steps = torch.arange(min(CALIBRATION_BATCHES, self.recipe.steps), device=self.device)
        devices = [self.device] if self.device.type == "cuda" else []
        with torch.no_grad(), torch.random.fork_rng(devices):
            method.calibrate(target.crops(step).image for step in steps[:, None])
        return inference_state(method)

    def _pseudo_label(self, domain: Domain) -> None:
        self.method.eval()
        with torch.no_grad():
            domain.set_labels(self.method.pseudo_label(domain.images, self.mpp))
        self.method.train()

    def _update(self, warming_up: bool) -> Terms:
        batch = self.batch(warming_up)
        recorded: Terms = {}
        for terms in self.method.step(batch):
            losses = [value for name, value in terms.items() if not name.startswith("watch_")]
            torch.stack(losses).sum().backward()
            if self.recipe.clip:
                clip_grad_norm_(self._segmenter_weights, self.recipe.clip, foreach=True)
            # Weights that the losses did not reach have no gradient, and Adam leaves them alone.
            self.optimiser.step()
            self.optimiser.zero_grad()
            recorded |= {name: value.detach() for name, value in terms.items()}
        self.method.after_step(batch)
        return recorded

    def _load_data(self, source_tiles: Sequence[Tile], target_tiles: Sequence[Tile]) -> None:
        method, recipe, seed = self.method, self.recipe, self.training.seed
        if not method.skips_unlabelled_pixels:
            source_tiles = [tile.wholly_labelled() for tile in source_tiles]
            target_tiles = [tile.wholly_labelled() for tile in target_tiles]
        source, target = (
            Domain(tiles, recipe.crop, self.device) if tiles else None
            for tiles in (source_tiles, target_tiles)
        )
        roles = {"source": source, "target": target}
        self.data_checksums = {role: domain.checksum for role, domain in roles.items() if domain}
        self._fit_standardisers(source, target)
        with torch.no_grad():
            method.prepare(*(domain.images if domain else [] for domain in (source, target)))

        self.pseudo_labelled: Domain | None = None
        unlabelled = [tile for tile in target_tiles if tile.labels is None]
        if unlabelled and type(method).pseudo_label is not Method.pseudo_label:
            windows = windows_to_label(unlabelled, recipe.crop, seed)
            self.pseudo_labelled = Domain(windows, recipe.crop, self.device)
        domains = {
            "source": source,
            "target": target,
            "labelled_target": target if target and target.labelled.any() else None,
            "pseudo_labelled": self.pseudo_labelled,
        }
        self._streams: dict[str, CropStream] = {}
        for number, (name, domain) in enumerate(domains.items()):
            standardise = method.standardise_target if number else method.standardise_source
            if domain:
                self._streams[name] = CropStream(
                    domain,
                    standardise,
                    recipe,
                    (seed, number),
                    labelled_only=name == "labelled_target",
                    crowded=method.prefers_crowded_crops and name in ("source", "labelled_target"),
                    # The target's own light is the one to be learnt.
                    exposure=recipe.exposure if name == "source" else 1.0,
                )

    def _fit_standardisers(self, source: Domain | None, target: Domain | None) -> None:
        method, each_by_its_own = self.method, self.recipe.standardise == "own"
        if self.start:
            method.standardise_source.load_state_dict(self.start.standardise.state_dict())
        elif source:
            method.standardise_source.fit(source.images, per_channel=not each_by_its_own)
        method.standardise_target.load_state_dict(method.standardise_source.state_dict())
        if target and each_by_its_own and not self.start:
            method.standardise_target.fit(target.images, per_channel=False)

    def _build_optimiser(self) -> torch.optim.Optimizer:
        weights: dict[float, list[Tensor]] = {}
        for name, weight in self.method.named_parameters():
            if weight.requires_grad:
                weights.setdefault(self._peak_learning_rate(name), []).append(weight)
        on_gpu = self.device.type == "cuda"
        groups = [
            # A replayed graph reads its rate from the device.
            {"params": group, "peak": rate, "lr": torch.tensor(rate).cuda() if on_gpu else rate}
            for rate, group in weights.items()
        ]
        return torch.optim.AdamW(
            groups, weight_decay=self.recipe.weight_decay, fused=True, capturable=on_gpu
        )

    def _peak_learning_rate(self, weight_name: str) -> float:
        if weight_name.startswith("segmenter.") and ".encoder." in weight_name:
            return float(self.recipe.learning_rate * self.recipe.encoder_share)
        if weight_name.partition(".")[0] in ("segmenter", *self.method.segmenter_parts):
            return float(self.recipe.learning_rate)
        return float(self.method.auxiliary_rate)

    def _schedule_learning_rates(self) -> None:
        constant = self.recipe.schedule == "constant"
        share = 1.0 if constant else one_cycle((self.steps_done + 0.5) / self.recipe.steps)
        for group in self.optimiser.param_groups:
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(group["peak"] * share)
            else:
                group["lr"] = group["peak"] * share


def one_cycle(progress: float) -> float:
    """The share of the peak rate: a linear rise, then half a cosine down to 0."""
    if progress < RISING_SHARE:
        return progress / RISING_SHARE
    return (1 + math.cos(math.pi * (progress - RISING_SHARE) / (1 - RISING_SHARE))) / 2


def _visible_target(method: Method, name: str, tiles: Sequence[Tile]) -> Sequence[Tile]:
    if not method.uses_target:
        return ()
    if not tiles:
        raise NusegError(f"Method '{name}' needs target images, and there are none.")
    if method.target_labels == "never":
        return [replace(tile, labels=None) for tile in tiles]
    if method.target_labels == "required" and all(tile.labels is None for tile in tiles):
        raise NusegError(
            f"Method '{name}' needs masks for some target images, and has none. "
            "Add masks, or choose an unsupervised method such as stain_teacher."
        )
    return tiles
