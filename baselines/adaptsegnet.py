"""AdaptSegNet: adversaries on the predictions of two levels of the decoder."""

from collections.abc import Iterator
from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import cross_entropy
from nuseg.networks.discriminator import Discriminator
from nuseg.networks.precision import reduced_precision
from nuseg.networks.segmenter import Prediction


class AdaptSegNet(Method):
    label = "AdaptSegNet"
    citation = "Tsai et al., CVPR, 2018"
    group = "baseline"
    values_to_try = {"adv_weight": [0.00001, 0.00003, 0.0001, 0.0003]}
    segmenter_parts: ClassVar[tuple[str, ...]] = ("inner_head",)
    view_channels: ClassVar[int] = 1

    adv_weight: float = 0.001
    inner_adv_share: float = 0.2  # of adv_weight, which makes the published 0.0002
    inner_seg_weight: float = 0.1
    auxiliary_rate: float = 0.0001

    def build(self, width: int) -> None:
        self.inner_head = nn.Conv2d(self.segmenter.decoded_channels[0], 1, 1)
        self.discriminator = Discriminator(self.view_channels, width)
        self.inner_discriminator = Discriminator(self.view_channels, width)

    def step(self, batch: Batch) -> Iterator[Terms]:
        on_source, on_target = self.segmenter.each(batch.source.image, batch.target.image)
        source, inner_source = self.both_levels(on_source)
        target, inner_target = map(self.view, self.both_levels(on_target))
        fooled = self.discriminator.fooling_loss(target).mean()
        inner_fooled = self.inner_discriminator.fooling_loss(inner_target).mean()
        yield {
            "seg": cross_entropy(source, batch.source.mask),
            "seg_inner": self.inner_seg_weight * cross_entropy(inner_source, batch.source.mask),
            "adv_prediction": self.adv_weight * fooled,
            "adv_inner": self.adv_weight * self.inner_adv_share * inner_fooled,
        }

        # Last, so that neither side sees the other's update: the original steps them together.
        yield {
            "dis_prediction": self.discriminator.loss(self.view(source), target) / 2,
            "dis_inner": self.inner_discriminator.loss(self.view(inner_source), inner_target) / 2,
        }

    def both_levels(self, prediction: Prediction) -> tuple[Tensor, Tensor]:
        """The logits of the last and the second-last decoder stage, at the image's size."""
        logits = prediction.logits
        with reduced_precision(logits.device):
            inner = self.inner_head(prediction.decoded[0]).float()
        return logits, F.interpolate(inner, logits.shape[2:], mode="bilinear")

    def view(self, logits: Tensor) -> Tensor:
        """What the discriminators see."""
        return logits.sigmoid()
