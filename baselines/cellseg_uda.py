"""CellSegUDA: an adversary on the predictions, and reconstruction of the target from them."""

from collections.abc import Iterator

import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import dice_loss
from nuseg.networks.discriminator import Discriminator
from nuseg.networks.segmenter import Prediction
from nuseg.networks.unet import Reconstructor


class CellSegUDA(Method):
    label = "CellSegUDA"
    citation = "Haq and Huang, MIDL, 2020"
    group = "baseline"
    values_to_try = {"auxiliary_rate": [0.0001, 0.01], "adv_prediction_weight": [0.0001]}

    adv_prediction_weight: float = 0.001
    reconstruction_weight: float = 0.01

    def build(self, width: int) -> None:
        self.reconstructor = Reconstructor(width)
        self.discriminator = Discriminator(1, width)

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        self.reconstructor.units.fit(target, per_channel=False)

    def step(self, batch: Batch) -> Iterator[Terms]:
        source, target = self.segmenter.each(batch.source.image, batch.target.image)
        yield {"dis_prediction": self.discriminator.loss(source.probability, target.probability)}
        yield self.objective(batch, source, target)

    def objective(self, batch: Batch, source: Prediction, target: Prediction) -> Terms:
        fooled = self.discriminator.fooling_loss(target.probability).mean()
        real = self.reconstructor.units(batch.target.rgb)
        error = F.mse_loss(self.reconstructor(target.probability), real)
        return {
            "seg": dice_loss(source.probability, batch.source.mask),
            "adv_prediction": self.adv_prediction_weight * fooled,
            "reconstruction": self.reconstruction_weight * error,
        }
