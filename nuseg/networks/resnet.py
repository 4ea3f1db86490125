"""TransUNet's convolutional trunk: a ResNet with standardised weights and GroupNorm.

It computes what timm's ResNetV2 does. timm rounds every layer to a multiple of 8 channels, though,
and so could not open a saved model of any other `width`.
"""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn


class HybridResNet(nn.Module):
    """`forward` gives the maps of the stem and the three stages, at strides 2 to 16."""

    def __init__(self, width: int, blocks: Sequence[int]) -> None:
        super().__init__()
        self.strides = [2, 4, 8, 16]
        self.channels = [width, 4 * width, 8 * width, 16 * width]
        self.stages = nn.ModuleList([nn.Sequential(*_normed(3, width, 7, 2), nn.ReLU())])
        for level, count in enumerate(blocks):
            inputs, outputs = self.channels[level : level + 2]
            entry = (
                [Bottleneck(inputs, outputs, stride=2)]
                if level
                else [nn.MaxPool2d(3, 2, padding=1), Bottleneck(inputs, outputs)]
            )
            rest = (Bottleneck(outputs, outputs) for _ in range(count - 1))
            self.stages.append(nn.Sequential(*entry, *rest))

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [image]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        middle = outputs // 4
        self.branch = nn.Sequential(
            *_normed(inputs, middle, 1),
            nn.ReLU(),
            *_normed(middle, middle, 3, stride),
            nn.ReLU(),
            *_normed(middle, outputs, 1),
        )
        self.shortcut = nn.Sequential(
            *(_normed(inputs, outputs, 1, stride) if inputs != outputs else ())
        )

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(self.shortcut(maps) + self.branch(maps))


class StandardisedConv(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        weight = F.layer_norm(self.weight, self.weight.shape[1:])
        return F.conv2d(maps, weight, None, self.stride, self.padding)


def _normed(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    # 32 groups at full size. A narrow layer has fewer, so that none holds a lone channel.
    groups = math.gcd(32, outputs // 2 if outputs % 2 == 0 else 1)
    convolution = StandardisedConv(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.GroupNorm(groups, outputs, eps=1e-6)]
