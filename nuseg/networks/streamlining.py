"""The same arithmetic and weights as timm's ConvNeXt layers, in forms that a CPU runs faster."""

import torch
import torch.nn.functional as F
from timm.layers import LayerNorm2d, Mlp
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn

BAND_VALUES = 2**18


class FloatLayerNorm2d(LayerNorm2d):
    def forward(self, maps: Tensor) -> Tensor:
        return _normalised(maps.movedim(1, -1), self).movedim(-1, 1)


class QuickBlock(ConvNeXtBlock):
    """Keeps channels last: torch uses oneDNN's GELU only if the axes are in memory order."""

    def forward(self, maps: Tensor) -> Tensor:
        widen, narrow = self.mlp.fc1, self.mlp.fc2
        # The layer scale joins the layer before it, which saves a pass over the maps.
        assert self.gamma is not None
        assert narrow.bias is not None
        weight, bias = narrow.weight.flatten(1) * self.gamma[:, None], narrow.bias * self.gamma

        def mixed(positions: Tensor) -> Tensor:
            positions = _normalised(positions, self.norm)
            hidden = self.mlp.act(F.linear(positions, widen.weight.flatten(1), widen.bias))
            return F.linear(hidden, weight, bias)

        positions = self.conv_dw(maps).movedim(1, -1)
        if torch.is_grad_enabled() or not maps.is_cpu or torch.compiler.is_exporting():
            return self.shortcut(maps) + mixed(positions).movedim(-1, 1)
        # In bands the wide hidden layer stays in the cache, and a slide needs less memory.
        rows = max(1, BAND_VALUES // positions[:, 0].numel())
        for band in positions.split(rows, dim=1):
            band.copy_(mixed(band))
        return self.shortcut(maps) + positions.movedim(-1, 1)


def streamline(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is LayerNorm2d:
            layer.__class__ = FloatLayerNorm2d
        elif type(layer) is ConvNeXtBlock and _is_plain(layer):
            layer.__class__ = QuickBlock


def _is_plain(block: ConvNeXtBlock) -> bool:
    has_scale_and_bias = block.gamma is not None and block.mlp.fc2.bias is not None
    return has_scale_and_bias and type(block.mlp) is Mlp and isinstance(block.norm, nn.LayerNorm)


def _normalised(positions: Tensor, norm: nn.LayerNorm) -> Tensor:
    """Over a few dozen channels, the float32 kernel and two casts beat the bfloat16 one."""
    return nn.LayerNorm.forward(norm, positions.float()).to(positions.dtype)
