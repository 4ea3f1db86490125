"""UNet++ (Zhou et al., 2018), without deep supervision."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.networks.decoder_layers import enlarged_beside, logit_head, node
from nuseg.networks.encoders import Encoder
from nuseg.networks.segmenter import Segmenter


class UNetPlusPlus(Segmenter):
    """Node (i, j) takes nodes (i, 0) to (i, j - 1), and (i + 1, j - 1) enlarged.

    Column 0 is `depth` + 1 plain blocks, or the stages of a named timm encoder.
    """

    def __init__(
        self,
        outputs: int = 1,
        width: int = 64,
        depth: int = 4,
        norm: str = "batch",
        encoder: str | None = None,
        last_blocks: int | None = None,
        pretrained: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = (
            Encoder(encoder, 2**depth, pretrained, last_blocks)
            if encoder
            else PlainEncoder(width, depth, norm)
        )
        rows = [[channels] for channels in self.encoder.channels]
        self.columns = nn.ModuleList()
        for height in reversed(range(1, len(rows))):
            column = nn.ModuleList()
            for level in range(height):
                channels = width * 2**level
                column.append(node(sum(rows[level]) + rows[level + 1][-1], channels, norm))
                rows[level].append(channels)
            self.columns.append(column)
        self.head = logit_head(width, outputs, 1, self.encoder.strides[0], zero=bool(encoder))
        self.stride = self.encoder.strides[-1]
        self.context = 6 * self.stride
        self.bottleneck_channels = self.encoder.channels[-1]
        self.normalised_bottleneck = norm != "none" and not encoder
        self.decoded_channels = (rows[1][-1], rows[0][-1])

    def encode(self, image: Tensor) -> list[Tensor]:
        return self.encoder(image)

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        rows = [[feature] for feature in features]
        for column in self.columns:
            for level, block in enumerate(column.children()):
                rows[level].append(block(enlarged_beside(rows[level + 1][-1], *rows[level])))
        return self.head(rows[0][-1]), (rows[1][-1], rows[0][-1])


class PlainEncoder(nn.Module):
    def __init__(self, width: int, depth: int, norm: str) -> None:
        super().__init__()
        self.strides = [2**level for level in range(depth + 1)]
        self.channels = [width * stride for stride in self.strides]
        self.blocks = nn.ModuleList(node(*c, norm) for c in pairwise([3, *self.channels]))

    def forward(self, image: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for block in self.blocks:
            maps.append(block(F.max_pool2d(maps[-1], 2) if maps else image))
        return maps
