"""The floor of Table 2: supervised training on the source and the labelled part of the target."""

from collections.abc import Iterator

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import dice_loss


class Joint(Method):
    label = "U-Net (source + target)"
    citation = "Ronneberger, Fischer and Brox, MICCAI, 2015"
    group = "floor"
    target_labels = "required"
    values_to_try = {"labelled_weight": [0.25, 0.5, 2.0, 4.0]}

    labelled_weight: float = 1.0
    oversample_labels: bool = True

    def step(self, batch: Batch) -> Iterator[Terms]:
        assert batch.labelled_target is not None
        source, target = self.segmenter.each(batch.source.image, batch.labelled_target.image)
        include = None if self.oversample_labels else batch.target.labelled
        supervised = dice_loss(target.probability, batch.labelled_target.mask, include)
        yield {
            "seg": dice_loss(source.probability, batch.source.mask),
            "seg_target": self.labelled_weight * supervised,
        }
