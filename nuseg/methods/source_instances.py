"""StainTeacher's control: its head, loss and jitter, trained on the source alone."""

from collections.abc import Iterator

from torch import Tensor

from nuseg.methods.base import Batch, Crops, Method, Terms
from nuseg.methods.colour import StainJitter
from nuseg.methods.optics import defocus, random_warps


class SourceInstances(Method):
    label = "Source only, with our head and jitter"
    citation = "This project"
    uses_target = False
    skips_unlabelled_pixels = True

    head_name: str = "offsets"
    stain_strength: float = 0.3
    zoom_strength: float = 0.25
    most_blur: float = 1.0

    def build(self, width: int) -> None:
        self.jitter = StainJitter()

    def step(self, batch: Batch) -> Iterator[Terms]:
        image, ids = self.view(batch.source)
        yield {"seg": self.head.loss(self.segmenter(image).logits, ids)}

    def view(self, crops: Crops) -> tuple[Tensor, Tensor]:
        """The crops at another angle, scale, focus and stain, standardised, and their nuclei."""
        rgb, ids = crops.warped(random_warps(crops.rgb, self.zoom_strength))
        rgb = self.jitter(defocus(rgb, self.most_blur), self.stain_strength)
        return self.standardise_source(rgb), ids
