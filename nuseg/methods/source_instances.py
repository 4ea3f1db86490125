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
    values_to_try = {"stain_strength": [0.05, 0.3], "zoom_strength": [0.2]}

    head_name: str = "offsets"
    # Stronger changes, of scale above all, teach a short training to take any blob for a nucleus.
    stain_strength: float = 0.15
    zoom_strength: float = 0.0
    light_strength: float = 0.2
    enlarged_share: float = 0.0
    grey_share: float = 0.0
    most_blur: float = 0.0
    miss_weight: float = 0.0

    def build(self, width: int) -> None:
        self.jitter = StainJitter()

    def step(self, batch: Batch) -> Iterator[Terms]:
        image, ids = self.view(batch.source)
        yield {"seg": self.head.loss(self.segmenter(image).logits, ids, self.miss_weight)}

    def view(self, crops: Crops, jitter_share: float = 1.0) -> tuple[Tensor, Tensor]:
        """The crops at another angle, scale, focus, light and stain, standardised, with ids.

        `jitter_share` weakens every change but the angle's.
        """
        zoom, enlarged = jitter_share * self.zoom_strength, jitter_share * self.enlarged_share
        rgb, ids = crops.warped(random_warps(crops.rgb, zoom, enlarged))
        if (blur := jitter_share * self.most_blur) > LEAST_BLUR:
            rgb = defocus(rgb, blur)
        rgb = relight(rgb, jitter_share * self.light_strength)
        rgb = self.jitter(rgb, jitter_share * self.stain_strength)
        if self.grey_share:
            rgb = turn_grey(rgb, self.grey_share)
        return self.standardise_source(rgb), ids
