"""UniMatch: a confident prediction of a target crop supervises three disturbed ones."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import dice_and_cross_entropy

from ._strong_view import cut_mix, distort


class UniMatch(Method):
    label = "UniMatch"
    citation = "Yang et al., CVPR, 2023"
    target_labels = "optional"
    values_to_try = {"confidence": [0.8, 0.9], "jitter": [0.25]}

    confidence: float = 0.95
    jitter: float = 0.5  # of brightness, contrast and saturation; hue gets half
    feature_dropout: float = 0.5
    consistency_weight: float = 1.0
    oversample_labels: bool = True

    def step(self, batch: Batch) -> Iterator[Terms]:
        """Half of: ½ (Dice + CE) on labels, ¼ for each strong view, ½ for the dropped features."""
        with torch.no_grad():
            guess = self.segmenter(batch.target.image).probability
        views = [cut_mix(distort(batch.target.rgb, self.jitter), guess) for _ in range(2)]
        rgb, guesses = (torch.cat(both) for both in zip(*views, strict=True))
        labelled = batch.labelled_target
        strong, source, *on_labelled = self.segmenter.each(
            self.standardise_target(rgb),
            batch.source.image,
            *([labelled.image] if labelled else []),
        )
        terms = {"seg": dice_and_cross_entropy(source, batch.source.mask) / 4}
        if labelled:
            include = None if self.oversample_labels else batch.target.labelled
            terms["seg_target"] = dice_and_cross_entropy(on_labelled[0], labelled.mask, include) / 4

        dropped = self.segmenter(batch.target.image, self.feature_dropout).logits
        yield terms | {
            "strong": self.consistency_weight * self.agreement_loss(strong.logits, guesses) / 4,
            "feature": self.consistency_weight * self.agreement_loss(dropped, guess) / 4,
        }

    def agreement_loss(self, logits: Tensor, guess: Tensor) -> Tensor:
        """Cross-entropy in the confident pixels, averaged over all pixels."""
        confident = torch.maximum(guess, 1 - guess) >= self.confidence
        return F.binary_cross_entropy_with_logits(logits, (guess > 0.5).float(), confident.float())
