"""StainTeacher: a model of the source labels the target from several views, then learns from it."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Terms
from nuseg.methods.source_instances import SourceInstances

# The scale of each view that follows the plain one.
VIEW_SCALES = (1.0, 1.0, 0.8, 1.25)


class StainTeacher(SourceInstances):
    label = "StainTeacher"
    group = "ours"
    uses_target = True
    needs_source = False
    target_labels = "optional"

    warm_up: float = 0.5
    least_warm_up_steps: int = 100  # an untrained network sees no nuclei, and would be believed
    threshold: float = -0.3
    pseudo_weight: float = 1.0
    labelled_weight: float = 1.0

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        # Under every recipe both domains get one input scaling, as each jittered view does.
        self.standardise_target.load_state_dict(self.standardise_source.state_dict())

    def step(self, batch: Batch) -> Iterator[Terms]:
        parts = {
            "seg": (1.0, batch.source_crops),
            "seg_target": (self.labelled_weight, batch.labelled_target),
            "pseudo": (self.pseudo_weight, batch.pseudo_labelled),
        }
        used = {name: (weight, self.view(c)) for name, (weight, c) in parts.items() if weight and c}
        predictions = self.segmenter.each(*(image for _, (image, _) in used.values()))
        yield {
            name: weight * self.head.loss(prediction.logits, ids)
            for (name, (weight, (_, ids))), prediction in zip(
                used.items(), predictions, strict=True
            )
        }

    def pseudo_label(self, images: list[Tensor], mpp: float) -> list[np.ndarray]:
        labels = []
        for image in images:
            outputs = self.consensus(image[None] / 255)
            outputs[:, 0] -= self.threshold
            labels.append(self.head.decode(self.head.maps(outputs)[0], mpp))
        return labels

    def consensus(self, rgb: Tensor) -> Tensor:
        """The mean of the outputs for the plain image and for each jittered view of it."""
        size = rgb.shape[2:]
        views = [self.segmenter(self.standardise_source(rgb)).logits]
        for scale in VIEW_SCALES:
            scaled = F.interpolate(
                rgb, [max(1, round(side * scale)) for side in size], mode="bilinear"
            )
            image = self.standardise_source(self.jitter(scaled, self.stain_strength))
            outputs = F.interpolate(self.segmenter(image).logits, size, mode="bilinear")
            views.append(self.head.rescaled(outputs, 1 / scale))
        return torch.stack(views).mean(0)
