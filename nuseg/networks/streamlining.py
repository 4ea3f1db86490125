"""The same arithmetic as timm's ConvNeXt layers, in forms that a CPU runs faster."""

import torch
import torch.nn.functional as F
from timm.layers import GELU, LayerNorm2d
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn


class FlatGELU(nn.Module):
    """torch uses oneDNN's kernel only for a tensor whose axes are in memory order."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.gelu(maps.movedim(1, -1)).movedim(-1, 1)


class FloatLayerNorm(nn.Module):
    """Over a few dozen channels, the float32 kernel and two casts beat the bfloat16 one."""

    def __init__(self, norm: LayerNorm2d) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, maps: Tensor) -> Tensor:
        normalised = nn.LayerNorm.forward(self.norm, maps.movedim(1, -1).float())
        return normalised.to(maps.dtype).movedim(-1, 1)


@torch.no_grad()
def streamline_layers(network: nn.Module) -> None:
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if isinstance(child, LayerNorm2d):
                setattr(module, name, FloatLayerNorm(child))
            elif isinstance(child, GELU):
                setattr(module, name, FlatGELU())
        if isinstance(module, ConvNeXtBlock) and module.gamma is not None:
            # The layer scale joins the layer before it, which saves a pass over the maps.
            for weight in module.mlp.fc2.parameters():
                weight.movedim(0, -1).mul_(module.gamma)
            module.gamma = None
