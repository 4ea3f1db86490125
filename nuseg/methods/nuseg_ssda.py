"""NuSegSSDA: NuSegUDA with some target labels."""

from torch import Tensor

from nuseg.methods.base import Batch, Terms
from nuseg.methods.nuseg_uda import NuSegUDA
from nuseg.networks.segmenter import Prediction


class NuSegSSDA(NuSegUDA):
    label = "NuSegSSDA"
    target_labels = "required"

    def objective(
        self, batch: Batch, source: Prediction, target: Prediction, rebuilt: Tensor
    ) -> Terms:
        """Equation 15: labelled target images get Eq. 3 in place of Eq. 4-6."""
        supervised = self.segmentation_loss(target, batch.target.mask, batch.target.labelled)
        return super().objective(batch, source, target, rebuilt) | {"seg_target": supervised}
