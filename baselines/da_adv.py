"""DA-ADV (a port): an adversary that tells predictions in both domains from true source masks."""

from collections.abc import Iterator

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import cross_entropy
from nuseg.networks.discriminator import Discriminator


class DAADV(Method):
    label = "DA-ADV"
    citation = "Dong et al., MICCAI, 2018"
    group = "baseline"
    values_to_try = {"adv_weight": [0.00001, 0.00003, 0.0001, 0.0003]}

    adv_weight: float = 0.001

    def build(self, width: int) -> None:
        self.discriminator = Discriminator(1, width)

    def step(self, batch: Batch) -> Iterator[Terms]:
        source, target = self.segmenter.each(batch.source.image, batch.target.image)
        predicted = (source.probability, target.probability)
        yield {"dis_prediction": self.discriminator.loss(batch.source.mask, *predicted)}

        on_source, on_target = (self.discriminator.fooling_loss(p).mean() for p in predicted)
        yield {
            "seg": cross_entropy(source.logits, batch.source.mask),
            "adv_prediction": self.adv_weight * (on_source + on_target),
        }
