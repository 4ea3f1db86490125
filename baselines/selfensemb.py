"""SelfEnsemb (a port): CellSegUDA with entropy, consistency under rotation, and a CRF."""

import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Terms
from nuseg.methods.losses import entropy_loss
from nuseg.networks.segmenter import Prediction
from nuseg.networks.standardiser import Standardiser

from ._crf import mean_field
from .cellseg_uda import CellSegUDA


class SelfEnsemb(CellSegUDA):
    label = "SelfEnsemb"
    citation = "Li et al., MICCAI COMPAY, 2021"

    entropy_weight: float = 1.0
    consistency_weight: float = 1.0
    ramp: float = 0.06  # the share of training over which consistency reaches its weight
    crf_appearance_weight: float = 10.0
    crf_smoothness_weight: float = 3.0
    crf_colour_sigma: float = 0.05
    crf_radius: int = 5
    crf_iterations: int = 5

    def objective(self, batch: Batch, source: Prediction, target: Prediction) -> Terms:
        image = batch.target.image
        turns = torch.randint(1, 4, (len(image),), device=image.device)
        turned = self.segmenter(turn(image, turns)).probability
        error = F.mse_loss(turned, turn(target.probability.detach(), turns))
        remaining = (1 - batch.progress / max(self.ramp, 1e-9)).clamp_min(0)
        return super().objective(batch, source, target) | {
            "entropy": self.entropy_weight * entropy_loss(source),
            "consistency": self.consistency_weight * torch.exp(-5 * remaining.square()) * error,
        }

    def refine(self, rgb: Tensor, standardise: Standardiser) -> Tensor:
        return mean_field(
            self.predict(rgb, standardise),
            rgb,
            self.crf_appearance_weight,
            self.crf_smoothness_weight,
            self.crf_colour_sigma,
            self.crf_radius,
            self.crf_iterations,
        )


def turn(maps: Tensor, turns: Tensor) -> Tensor:
    """Each map's top-left square after its own number of quarter turns, `turns` being (N,)."""
    side = min(maps.shape[2:])
    choices = torch.stack([maps[..., :side, :side].rot90(k, (2, 3)) for k in range(4)])
    return choices[turns, torch.arange(len(maps), device=maps.device)]
