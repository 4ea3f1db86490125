"""UniMatch: a confident prediction of a target crop supervises three disturbed ones."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import dice_and_cross_entropy
from nuseg.networks.segmenter import Prediction

from ._binary import predicted_classes
from ._strong_view import cut_mix, distort

DICE_SMOOTHING = 1e-5


class UniMatch(Method):
    label = "UniMatch"
    citation = "Yang et al., CVPR, 2023"
    target_labels = "optional"
    values_to_try = {"confidence": [0.8], "jitter": [0.25], "warm_up": [0.25, 0.5]}

    confidence: float = 0.95
    jitter: float = 0.5  # of brightness, contrast and saturation; hue gets half
    feature_dropout: float = 0.5
    consistency_weight: float = 1.0
    oversample_labels: bool = True

    def step(self, batch: Batch) -> Iterator[Terms]:
        """Half of: ½ (Dice + CE) on labels, ¼ for each strong view, ½ for the dropped features."""
        labelled = [crops.image for crops in (batch.source, batch.labelled_target) if crops]
        # An untrained network is sure of background everywhere, and would teach itself that.
        if batch.warming_up:
            yield self.supervised(batch, self.segmenter.each(*labelled))
            return
        with torch.no_grad():
            guess = self.segmenter(batch.target.image).probability
        views = [cut_mix(distort(batch.target.rgb, self.jitter), guess) for _ in range(2)]
        rgb, guesses = zip(*views, strict=True)
        strong, *on_labelled = self.segmenter.each(
            self.standardise_target(torch.cat(rgb)), *labelled
        )
        first, second = map(self.agreement_loss, strong.logits.chunk(2), guesses, strict=True)
        dropped = self.segmenter(batch.target.image, self.feature_dropout).logits
        yield self.supervised(batch, on_labelled) | {
            "strong": self.consistency_weight * (first + second) / 8,
            "feature": self.consistency_weight * self.agreement_loss(dropped, guess) / 4,
        }

    def supervised(self, batch: Batch, predictions: Sequence[Prediction]) -> Terms:
        """`predictions` are of the source, and then of the labelled target if there is one."""
        terms = {"seg": dice_and_cross_entropy(predictions[0], batch.source.mask) / 4}
        if labelled := batch.labelled_target:
            include = None if self.oversample_labels else batch.target.labelled
            terms["seg_target"] = dice_and_cross_entropy(predictions[1], labelled.mask, include) / 4
        return terms

    def agreement_loss(self, logits: Tensor, guess: Tensor) -> Tensor:
        """Dice in the confident pixels, by class. Cross-entropy lets the background take over."""
        confident = torch.maximum(guess, 1 - guess) >= self.confidence
        found = torch.cat([-logits, logits], dim=1).sigmoid() * confident
        wanted = predicted_classes(guess) * confident
        overlap, size = (x.sum((0, 2, 3)) for x in (found * wanted, found.square() + wanted))
        return 1 - ((2 * overlap + DICE_SMOOTHING) / (size + DICE_SMOOTHING)).mean()
