"""An output that tells touching nuclei apart: each pixel also points to its nucleus's centroid."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.heads.binary import mask_loss
from nuseg.heads.gathering import gather_nuclei
from nuseg.heads.head import Head

# The pixels in an offset of 1, which keeps offsets about as large as logits.
UNIT = 8
# Training numbers an image's nuclei below this, so that sums over each need no sorting.
ID_LIMIT = 2**15
# In pixels. Added to each area, so that a sliver at a crop's edge does not outweigh the rest.
SLIVER_AREA = 30
# Missing a nucleus of any size costs as much again as missing this many pixels.
MISS_PIXELS = 200


class Offsets(Head):
    name = "offsets"
    outputs = ("nucleus", "down", "across")
    logits = 1

    def targets(self, ids: Tensor) -> Tensor:
        return _targets_and_areas(ids)[0]

    def loss(self, outputs: Tensor, ids: Tensor, miss_weight: float = 1.0) -> Tensor:
        targets, areas = _targets_and_areas(ids)
        nucleus = targets[:, :1]
        # An error is measured against its nucleus's width, which a small one has less of.
        weights = nucleus * (areas + SLIVER_AREA).rsqrt()
        errors = F.smooth_l1_loss(outputs[:, 1:], targets[:, 1:], reduction="none", beta=0.1)
        offset_loss = (errors * weights).sum() / weights.sum().clamp_min(1e-3)
        # By pixels alone, missing a small nucleus would cost next to nothing.
        labelled = (ids >= 0).float()[:, None]
        missed = (F.softplus(-outputs[:, :1]) * nucleus / (areas + SLIVER_AREA)).sum()
        miss_loss = miss_weight * MISS_PIXELS * missed / labelled.sum().clamp_min(1)
        return mask_loss(outputs[:, :1], nucleus, labelled) + miss_loss + offset_loss

    def decode(self, maps: np.ndarray, mpp: float) -> np.ndarray:
        return gather_nuclei(maps, mpp)

    def maps(self, outputs: Tensor) -> np.ndarray:
        """Offsets are rounded to whole pixels."""
        offsets = (outputs[:, 1:] * UNIT).round_().clamp_(-128, 127).to(torch.int8)
        return np.concatenate([super().maps(outputs[:, :1]), offsets.cpu().numpy()], axis=1)

    def rescaled(self, outputs: Tensor, factor: float) -> Tensor:
        return torch.cat([outputs[:, :1], outputs[:, 1:] * factor], dim=1)


def _targets_and_areas(ids: Tensor) -> tuple[Tensor, Tensor]:
    """A nucleus that the crop cuts has the centroid and area, (N, 1, H, W), of what is left."""
    count, height, width = ids.shape
    rows, columns = (torch.arange(side, device=ids.device).float() for side in (height, width))
    grid = torch.stack(torch.meshgrid(rows, columns, indexing="ij"))
    terms = torch.cat([grid, torch.ones_like(grid[:1])]).flatten(1).expand(count, -1, -1)
    index = ids.clamp_min(0).long().flatten(1)[:, None].expand(-1, 3, -1)
    sums = terms.new_zeros(count, 3, ID_LIMIT).scatter_add_(2, index, terms)
    own = sums.gather(2, index).view(count, 3, height, width)
    nucleus, areas = (ids > 0).float()[:, None], own[:, 2:]
    return torch.cat([nucleus, (own[:, :2] / areas - grid) / UNIT * nucleus], dim=1), areas
