"""Domain generalisation: source training under random changes of stain, focus and scale."""

from collections.abc import Iterator

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.colour import StainJitter
from nuseg.methods.losses import dice_and_cross_entropy
from nuseg.methods.optics import rescan


class JitteredSource(Method):
    label = "Stain jitter"
    citation = "Tellez et al., Medical Image Analysis, 2019"
    uses_target = False

    stain_strength: float = 0.4
    zoom_strength: float = 0.25

    def build(self, width: int) -> None:
        self.jitter = StainJitter()

    def step(self, batch: Batch) -> Iterator[Terms]:
        rgb, mask = rescan(batch.source.rgb, batch.source.mask, self.zoom_strength)
        rgb = self.jitter(rgb, self.stain_strength)
        yield {"seg": dice_and_cross_entropy(self.segmenter(self.standardise_source(rgb)), mask)}
