"""StainTeacher's control: its head, loss and jitter, trained on the source alone."""

from collections.abc import Iterator

from torch import Tensor

from nuseg.methods.base import Batch, Crops, Method, Terms
from nuseg.methods.colour import StainJitter, relight, turn_grey
from nuseg.methods.optics import LEAST_BLUR, defocus, random_warps


class SourceInstances(Method):
    label = "Source only, with our head and jitter"
    citation = "This project"
    uses_target = False
    skips_unlabelled_pixels = True
    prefers_crowded_crops = True
    values_to_try = {"stain_strength": [0.2, 0.5], "zoom_strength": [0.15, 0.5]}

    head_name: str = "offsets"
    stain_strength: float = 0.3
    zoom_strength: float = 0.25
    light_strength: float = 0.4
    enlarged_share: float = 0.06
    grey_share: float = 0.0
    most_blur: float = 1.0

    def build(self, width: int) -> None:
        self.jitter = StainJitter()

    def step(self, batch: Batch) -> Iterator[Terms]:
        image, ids = self.view(batch.source)
        yield {"seg": self.head.loss(self.segmenter(image).logits, ids)}

    def view(self, crops: Crops, jitter_share: float = 1.0) -> tuple[Tensor, Tensor]:
        """The crops at another angle, scale, focus, light and stain, standardised, with ids.

        `jitter_share` weakens every change but the angle's.
        """
        zoom, enlarged = jitter_share * self.zoom_strength, jitter_share * self.enlarged_share
        rgb, ids = crops.warped(random_warps(crops.rgb, zoom, enlarged))
        rgb = defocus(rgb, max(LEAST_BLUR, jitter_share * self.most_blur))
        rgb = relight(rgb, jitter_share * self.light_strength)
        rgb = self.jitter(rgb, jitter_share * self.stain_strength)
        if self.grey_share:
            rgb = turn_grey(rgb, self.grey_share)
        return self.standardise_source(rgb), ids
