"""One training step, the same for every method."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from nuseg.errors import NusegError
from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.loading import build_method
from nuseg.models.model import inference_state
from nuseg.specs.catalogue import find_method
from nuseg.specs.runs import Training
from nuseg.support.memory import keep_freed_memory
from nuseg.training.domain import CropStream, Domain, Tile
from nuseg.training.replay import Replayer

RISING_SHARE = 0.1
CALIBRATION_BATCHES = 100


class Trainer:
    """A method with its data and optimiser. Target labels that it may not see are dropped."""

    def __init__(
        self,
        training: Training,
        source: Sequence[Tile],
        target: Sequence[Tile] = (),
        device: torch.device | str = "cpu",
    ) -> None:
        self.training = training
        self.recipe = recipe = training.recipe
        self.device = torch.device(device)
        keep_freed_memory()
        torch.manual_seed(training.seed)
        self.method = build_method(
            training.method, recipe.backbone, recipe.auxiliary_width, training.settings
        ).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._load_data(source, _visible_target(self.method, training.method, target))
        self.optimiser = self._build_optimiser()
        self._segmenter_weights = list(self.method.segmenter.parameters())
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
        self._schedule_rates()
        warm_up = max(self.method.warm_up * self.recipe.steps, self.method.least_warm_up_steps)
        terms = (self._replayer or self._update)(self.steps_done < warm_up)
        self.steps_done += 1
        return terms

    def batch(self, warming_up: bool = False) -> Batch:
        source, target, labelled = (
            stream.crops(self._position) if stream else None for stream in self._streams
        )
        assert source is not None
        return Batch(source, target, labelled, self._position[0] / self.recipe.steps, warming_up)

    def snapshot(self) -> dict[str, Tensor]:
        """The weights that would be saved as the model now. Training goes on unaffected."""
        method, target = self.method, self._streams[1]
        if target and type(method).calibrate is not Method.calibrate:
            method = copy.deepcopy(method)
            steps = torch.arange(min(CALIBRATION_BATCHES, self.recipe.steps), device=self.device)
            devices = [self.device] if self.device.type == "cuda" else []
            with torch.no_grad(), torch.random.fork_rng(devices):
                method.calibrate(target.crops(step).image for step in steps[:, None])
        return inference_state(method)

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
        source, target = (
            Domain(tiles, recipe.crop, method.learns_cores, self.device) if tiles else None
            for tiles in (source_tiles, target_tiles)
        )
        assert source is not None
        self.data_checksums = [domain.checksum for domain in (source, target) if domain]

        each_by_its_own = recipe.standardise == "own"
        method.standardise_source.fit(source.images, per_channel=not each_by_its_own)
        method.standardise_target.load_state_dict(method.standardise_source.state_dict())
        if target and each_by_its_own:
            method.standardise_target.fit(target.images, per_channel=False)
        with torch.no_grad():
            method.prepare(source.images, target.images if target else [])

        self._streams: list[CropStream | None] = [None, None, None]
        self._streams[0] = CropStream(source, method.standardise_source, recipe, (seed, 0))
        if target:
            self._streams[1] = CropStream(target, method.standardise_target, recipe, (seed, 1))
        if target and target.labelled.any():
            self._streams[2] = CropStream(
                target, method.standardise_target, recipe, (seed, 2), labelled_only=True
            )

    def _build_optimiser(self) -> torch.optim.Optimizer:
        weights: dict[float, list[Tensor]] = {}
        for name, weight in self.method.named_parameters():
            if weight.requires_grad:
                weights.setdefault(self._peak_rate(name), []).append(weight)
        on_gpu = self.device.type == "cuda"
        groups = [
            # A replayed graph reads its rate from the device.
            {"params": group, "peak": rate, "lr": torch.tensor(rate).cuda() if on_gpu else rate}
            for rate, group in weights.items()
        ]
        return torch.optim.AdamW(
            groups, weight_decay=self.recipe.weight_decay, fused=True, capturable=on_gpu
        )

    def _peak_rate(self, weight_name: str) -> float:
        if weight_name.startswith("segmenter.") and ".encoder." in weight_name:
            return float(self.recipe.learning_rate * self.recipe.encoder_share)
        if weight_name.partition(".")[0] in ("segmenter", *self.method.segmenter_parts):
            return float(self.recipe.learning_rate)
        return float(self.method.auxiliary_rate)

    def _schedule_rates(self) -> None:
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
        return [Tile(tile.image) for tile in tiles]
    if method.target_labels == "required" and all(tile.labels is None for tile in tiles):
        raise NusegError(
            f"Method '{name}' needs masks for some target images, and has none. "
            "Add masks, or choose an unsupervised method such as stain_teacher."
        )
    return tiles
