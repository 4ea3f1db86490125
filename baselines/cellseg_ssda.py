"""CellSegSSDA: CellSegUDA with some target labels. Labelled images keep the other terms too."""

from nuseg.methods.base import Batch, Terms
from nuseg.methods.losses import dice_loss
from nuseg.methods.nuseg_ssda import supervised_target
from nuseg.networks.segmenter import Prediction

from .cellseg_uda import CellSegUDA


class CellSegSSDA(CellSegUDA):
    label = "CellSegSSDA"
    target_labels = "required"

    oversample_labels: bool = True

    def objective(self, batch: Batch, source: Prediction, target: Prediction) -> Terms:
        labelled, crops = supervised_target(self.segmenter, batch, target, self.oversample_labels)
        supervised = dice_loss(labelled.probability, crops.mask, crops.labelled)
        return super().objective(batch, source, target) | {"seg_target": supervised}
