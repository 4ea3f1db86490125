"""AdaptSegNet: adversaries on the predictions of two levels of the decoder."""

from collections.abc import Iterator
from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import cross_entropy
from nuseg.networks.discriminator import Discriminator
from nuseg.networks.precision import reduced_precision


class AdaptSegNet(Method):
    label = "AdaptSegNet"
    citation = "Tsai et al., CVPR, 2018"
    group = "baseline"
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
        source, inner_source = self.both_levels(batch.source.image)
        target, inner_target = (self.view(x) for x in self.both_levels(batch.target.image))
        yield {
            "dis_prediction": self.discriminator.loss(self.view(source), target) / 2,
            "dis_inner": self.inner_discriminator.loss(self.view(inner_source), inner_target) / 2,
        }

        fooled = self.discriminator.fooling_loss(target).mean()
        inner_fooled = self.inner_discriminator.fooling_loss(inner_target).mean()
        yield {
            "seg": cross_entropy(source, batch.source.mask),
            "seg_inner": self.inner_seg_weight * cross_entropy(inner_source, batch.source.mask),
            "adv_prediction": self.adv_weight * fooled,
            "adv_inner": self.adv_weight * self.inner_adv_share * inner_fooled,
        }

    def both_levels(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the last and the second-last decoder stage, at the image's size."""
        prediction = self.segmenter(image)
        with reduced_precision(image.device):
            inner = self.inner_head(prediction.decoded[0]).float()
        return prediction.logits, F.interpolate(inner, image.shape[2:], mode="bilinear")

    def view(self, logits: Tensor) -> Tensor:
        """What the discriminators see."""
        return logits.sigmoid()
