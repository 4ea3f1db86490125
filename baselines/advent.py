"""ADVENT: AdaptSegNet whose adversaries see maps of uncertainty in place of predictions."""

from torch import Tensor

from ._binary import self_information
from .adaptsegnet import AdaptSegNet


class ADVENT(AdaptSegNet):
    label = "ADVENT"
    citation = "Vu et al., CVPR, 2019"
    group = "modern"
    view_channels = 2

    def view(self, logits: Tensor) -> Tensor:
        return self_information(logits)
