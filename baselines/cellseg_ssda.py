"""CellSegSSDA: CellSegUDA with some target labels. Labelled images keep the other terms too."""

from nuseg.methods.base import Batch, Terms
from nuseg.methods.losses import dice_loss
from nuseg.networks.segmenter import Prediction

from .cellseg_uda import CellSegUDA


class CellSegSSDA(CellSegUDA):
    label = "CellSegSSDA"
    target_labels = "required"

    def objective(self, batch: Batch, source: Prediction, target: Prediction) -> Terms:
        supervised = dice_loss(target.probability, batch.target.mask, batch.target.labelled)
        return super().objective(batch, source, target) | {"seg_target": supervised}
