"""NuSegUDA: adaptation at the output, image and feature levels."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import batch_mean, dice_loss, entropy_loss, positions
from nuseg.networks.discriminator import Discriminator
from nuseg.networks.segmenter import Prediction
from nuseg.networks.unet import Reconstructor


class NuSegUDA(Method):
    label = "NuSegUDA"
    citation = "Haq, Ma and Huang, Frontiers in Big Data, 2023"
    group = "paper"
    values_to_try = {"auxiliary_rate": [0.0001, 0.01], "adv_image_weight": [0.0001]}

    entropy_weight: float = 1.0
    adv_prediction_weight: float = 0.001
    reconstruction_weight: float = 0.01
    adv_image_weight: float = 0.001
    translated_weight: float = 0.001
    cluster_weight: float = 0.002

    def build(self, width: int) -> None:
        self.reconstructor = Reconstructor(width)
        self.prediction_discriminator = Discriminator(1, width)
        if self.adv_image_weight:
            self.image_discriminator = Discriminator(3, width)

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        self.reconstructor.units.fit(target, per_channel=False)

    def step(self, batch: Batch) -> Iterator[Terms]:
        source, target = self.segmenter.each(batch.source.image, batch.target.image)
        rebuilt = self.reconstructor(target.probability)

        terms = {  # Eq. 10
            "dis_prediction": self.prediction_discriminator.loss(
                source.probability, target.probability
            )
        }
        if self.adv_image_weight:  # Eq. 11
            real = self.reconstructor.units(batch.target.rgb)
            terms["dis_image"] = self.image_discriminator.loss(real, rebuilt)
        yield terms
        yield self.objective(batch, source, target, rebuilt)

    def objective(
        self, batch: Batch, source: Prediction, target: Prediction, rebuilt: Tensor
    ) -> Terms:
        """Equation 14. Without target labels, `unlabelled` is all ones."""
        unlabelled = 1 - batch.target.labelled
        fooled = self.prediction_discriminator.fooling_loss(target.probability)
        error = (self.reconstructor.units(batch.target.rgb) - rebuilt).square()
        terms = {
            "seg": self.segmentation_loss(source, batch.source.mask),  # Eq. 3
            "adv_prediction": self.adv_prediction_weight * batch_mean(fooled, unlabelled),  # Eq. 4
            "reconstruction": self.reconstruction_weight * batch_mean(error, unlabelled),  # Eq. 5
        }
        if self.adv_image_weight:  # Eq. 6
            fooled = self.image_discriminator.fooling_loss(rebuilt)
            terms["adv_image"] = self.adv_image_weight * batch_mean(fooled, unlabelled)
        if self.translated_weight:  # Eq. 7-9
            # With gradient, R would be rewarded for drawing images that are easy to segment.
            with torch.no_grad():
                translated = self.standardise_target(self.translate(source))
            loss = self.segmentation_loss(self.segmenter(translated), batch.source.mask)
            terms["translated"] = self.translated_weight * loss
        if self.cluster_weight:  # Eq. 12
            terms["cluster"] = self.cluster_weight * cluster_loss(source, target)
            # Eq. 12 has no lower bound: it can fall just by growing the features.
            terms["watch_feature_norm"] = source.bottleneck.detach().float().abs().mean()
        return terms

    def segmentation_loss(
        self, prediction: Prediction, mask: Tensor, include: Tensor | None = None
    ) -> Tensor:
        dice = dice_loss(prediction.probability, mask, include)  # Eq. 1
        return dice + self.entropy_weight * entropy_loss(prediction, include)  # Eq. 2

    def translate(self, source: Prediction) -> Tensor:
        """A source image redrawn as the target's, in RGB."""
        return self.reconstructor.units.undo(self.reconstructor(source.probability))

    def illustrate(self, image: Tensor) -> dict[str, Tensor]:
        return {"translated": self.translate(self.segmenter(image))}


def cluster_loss(*predictions: Prediction) -> Tensor:
    """Equations 12 and 13 on the pooled bottlenecks; 0 if only one class is predicted."""
    features = torch.cat([positions(p.bottleneck.float()) for p in predictions])
    shrunk = [
        F.interpolate(p.probability.detach(), p.bottleneck.shape[2:], mode="bilinear")
        for p in predictions
    ]
    is_nucleus = torch.cat([positions(probability) for probability in shrunk]) > 0.5
    members = torch.cat([~is_nucleus, is_nucleus], dim=1).float()  # (positions, 2)
    counts = members.sum(0)
    centroids = members.T @ features / counts.clamp_min(1)[:, None]  # Eq. 13
    spread = (features - members @ centroids).abs().mean()
    separation = (centroids[0] - centroids[1]).abs().mean()
    return (spread - separation) * (counts > 0).all()
