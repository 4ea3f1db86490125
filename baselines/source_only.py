"""The floor: supervised training on the source, with no adaptation."""

from collections.abc import Iterator

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import dice_loss


class SourceOnly(Method):
    label = "U-Net (source-trained)"
    citation = "Ronneberger, Fischer and Brox, MICCAI, 2015"
    group = "floor"
    uses_target = False

    def step(self, batch: Batch) -> Iterator[Terms]:
        source = self.segmenter(batch.source.image)
        yield {"seg": dice_loss(source.probability, batch.source.mask)}
