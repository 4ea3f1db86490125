"""NuSegSSDA: NuSegUDA with some target labels."""

from torch import Tensor

from nuseg.methods.base import Batch, Crops, Terms
from nuseg.methods.nuseg_uda import NuSegUDA
from nuseg.networks.segmenter import Prediction, Segmenter


class NuSegSSDA(NuSegUDA):
    label = "NuSegSSDA"
    target_labels = "required"

    oversample_labels: bool = True

    def objective(
        self, batch: Batch, source: Prediction, target: Prediction, rebuilt: Tensor
    ) -> Terms:
        """Equation 15: labelled target images get Eq. 3 in place of Eq. 4-6."""
        labelled, crops = supervised_target(self.segmenter, batch, target, self.oversample_labels)
        supervised = self.segmentation_loss(labelled, crops.mask, crops.labelled)
        return super().objective(batch, source, target, rebuilt) | {"seg_target": supervised}


def supervised_target(
    segmenter: Segmenter, batch: Batch, target: Prediction, oversample: bool
) -> tuple[Prediction, Crops]:
    """A full batch of labelled crops or, as published, the target's batch, in which some are."""
    if oversample and batch.labelled_target:
        return segmenter(batch.labelled_target.image), batch.labelled_target
    return target, batch.target
