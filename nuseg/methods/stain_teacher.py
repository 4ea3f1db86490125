"""StainTeacher: source crops in the target's colours, then a mean teacher on the target."""

import copy
from collections.abc import Iterator

import torch
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.colour import Palette, StainJitter
from nuseg.methods.losses import dice_and_cross_entropy
from nuseg.methods.optics import refocus, zoom


class StainTeacher(Method):
    label = "StainTeacher"
    citation = "This project"
    group = "ours"
    target_labels = "optional"

    warm_up: float = 0.3
    learns_cores: bool = True
    stain_strength: float = 0.2
    zoom_strength: float = 0.25
    teacher_momentum: float = 0.98

    def build(self, width: int) -> None:
        self.teacher = copy.deepcopy(self.segmenter).requires_grad_(False).eval()
        self.jitter = StainJitter()
        self.source_palette, self.target_palette = Palette(), Palette()

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        self.source_palette.fit(source)
        self.target_palette.fit(target)

    def step(self, batch: Batch) -> Iterator[Terms]:
        source, target = batch.source, batch.target
        recoloured = self.source_palette.recolour(
            source.rgb, source.index, self.target_palette, target.index
        )
        terms = {"seg": self.jittered_loss(recoloured, source.mask)}
        if labelled := batch.labelled_target:
            terms["seg_target"] = self.jittered_loss(labelled.rgb, labelled.mask)
        if not batch.warming_up:
            guess = (self.teacher(target.image).logits > 0).float()
            terms["teacher"] = self.jittered_loss(target.rgb, guess)
        yield terms

    def jittered_loss(self, rgb: Tensor, mask: Tensor) -> Tensor:
        rgb, mask = zoom(rgb, mask, self.zoom_strength)
        rgb = refocus(self.jitter(rgb, self.stain_strength))
        return dice_and_cross_entropy(self.segmenter(self.standardise_target(rgb)), mask)

    @torch.no_grad()
    def after_step(self, batch: Batch) -> None:
        share = 1.0 if batch.warming_up else 1 - self.teacher_momentum
        pairs = zip(self.teacher.parameters(), self.segmenter.parameters(), strict=True)
        for averaged, current in pairs:
            averaged.lerp_(current, share)
