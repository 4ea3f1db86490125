"""MaNi: target nuclei are made to share information with source nuclei, not source background."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import cross_entropy, dice_loss
from nuseg.networks.precision import reduced_precision
from nuseg.networks.segmenter import Prediction


class MaNi(Method):
    label = "MaNi"
    citation = "Sharma, Syed and Brown, MICCAI, 2022"
    group = "baseline"
    values_to_try = {"information_weight": [0.01, 0.1], "warm_up": [0.5]}
    segmenter_parts = ("projector", "critic")

    information_weight: float = 1.0
    warm_up: float = 0.1

    def build(self, width: int) -> None:
        self.projector = nn.Sequential(
            nn.Conv2d(self.segmenter.decoded_channels[1], width, 1),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        )
        self.critic = nn.Sequential(
            nn.Linear(2 * width, 8 * width),
            nn.ReLU(inplace=True),
            nn.Linear(8 * width, 8 * width),
            nn.ReLU(inplace=True),
            nn.Linear(8 * width, 1),
        )

    def step(self, batch: Batch) -> Iterator[Terms]:
        domains = [batch.source] if batch.warming_up else [batch.source, batch.target]
        predictions = self.segmenter.each(*(crops.image for crops in domains))
        source, mask = predictions[0], batch.source.mask
        images = zip(source.probability.split(1), mask.split(1), strict=True)
        dice = torch.stack([dice_loss(*image) for image in images]).mean()
        terms = {"seg": cross_entropy(source.logits, mask) + dice}
        if not batch.warming_up:
            target = predictions[1]
            nuclei, background = self.prototypes(source, torch.cat([mask, 1 - mask], dim=1))
            (anchor,) = self.prototypes(target, (target.probability > 0.5).float())
            alike, unlike = self.score(anchor, nuclei), self.score(anchor, background)
            loss = F.softplus(-alike).mean() + F.softplus(unlike).mean()
            terms["information"] = self.information_weight * loss
        yield terms

    def prototypes(self, prediction: Prediction, masks: Tensor) -> tuple[Tensor, ...]:
        """For each channel of `masks`, every image's mean projected feature under it, (N, C)."""
        with reduced_precision(masks.device):
            projected = self.projector(prediction.decoded[1]).float()
        shares = F.interpolate(masks, projected.shape[2:], mode="area").flatten(2)
        return (shares @ projected.flatten(2).mT / (shares.sum(2, keepdim=True) + 1e-6)).unbind(1)

    def score(self, anchor: Tensor, other: Tensor) -> Tensor:
        with reduced_precision(anchor.device):
            return self.critic(torch.cat([anchor, other], dim=1)).float()
