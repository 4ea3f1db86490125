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
    values_to_try = {"auxiliary_rate": [0.0001, 0.01], "consistency_weight": [0.01, 0.03, 0.1, 0.3]}

    steps_done: Tensor

    entropy_weight: float = 1.0
    consistency_weight: float = 1.0
    ramp: float = 0.06  # the share of training over which consistency reaches its weight
    least_ramp_steps: int = 300  # that share of CellSegUDA's 5,000 steps
    crf_appearance_weight: float = 10.0
    crf_smoothness_weight: float = 3.0
    crf_colour_sigma: float = 0.05
    crf_radius: int = 5
    crf_iterations: int = 5

    def build(self, width: int) -> None:
        super().build(width)
        self.register_buffer("steps_done", torch.zeros(()))

    def after_step(self, batch: Batch) -> None:
        self.steps_done.add_(1)

    def objective(self, batch: Batch, source: Prediction, target: Prediction) -> Terms:
        image = batch.target.image
        turns = torch.randint(1, 4, (len(image),), device=image.device)
        turned = self.segmenter(turn(image, turns)).probability
        error = F.mse_loss(turned, turn(target.probability.detach(), turns))
        return super().objective(batch, source, target) | {
            "entropy": self.entropy_weight * entropy_loss(source),
            "consistency": self.consistency_weight * self.ramp_up(batch.progress) * error,
        }

    def ramp_up(self, progress: Tensor) -> Tensor:
        """From exp(-5) to 1. Too early, it is an untrained network that the student agrees with."""
        by_share = progress / max(self.ramp, 1e-9)
        by_steps = self.steps_done / max(self.least_ramp_steps, 1)
        return torch.exp(-5 * (1 - torch.minimum(by_share, by_steps).clamp_max(1)).square())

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
