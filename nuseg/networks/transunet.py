"""TransUNet (Chen et al., 2021): a CNN, a transformer on its deepest map, and a U-Net decoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from nuseg.networks.decoder_layers import PositionNorm, activated, enlarged_beside, logit_head, node
from nuseg.networks.encoders import Encoder
from nuseg.networks.resnet import HybridResNet
from nuseg.networks.segmenter import Segmenter

HEADS = 12
DROPOUT = 0.1
# All but cuDNN's, which torch prefers on an H100 and whose gradient can be NaN at 64 tokens.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class TransUNet(Segmenter):
    """The defaults are R50-ViT-B/16. A named timm encoder can take the ResNet's place."""

    stride = 16
    normalised_bottleneck = True

    def __init__(
        self,
        outputs: int = 1,
        width: int = 64,
        blocks: Sequence[int] = (3, 4, 9),
        layers: int = 12,
        window: int = 32,
        norm: str = "batch",
        encoder: str | None = None,
        last_blocks: int | None = None,
        pretrained: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = (
            Encoder(encoder, self.stride, pretrained, last_blocks)
            if encoder
            else HybridResNet(width, blocks)
        )
        *skips, deepest = self.encoder.channels
        hidden = HEADS * width
        self.transformer = Transformer(deepest, hidden, layers, window)
        self.entry = nn.Sequential(*activated(hidden, 8 * width, norm))
        if isinstance(gate := self.entry[-1], PositionNorm):
            # An untrained transformer would drown the skips, so its share starts at zero.
            nn.init.zeros_(gate.weight)

        # Only the ResNet's decoder has two convolutions a stage, and goes on to full resolution.
        skips = skips[::-1] if encoder else [*skips[::-1], 0]
        decoded = [8 * width, 4 * width, 2 * width, width, max(width // 4, 4)][: len(skips) + 1]
        self.up = nn.ModuleList(
            node(decoded[level] + skip, decoded[level + 1], norm, convolutions=1 if encoder else 2)
            for level, skip in enumerate(skips)
        )
        self.head = logit_head(
            decoded[-1],
            outputs,
            1 if encoder else 3,
            self.stride // 2 ** len(skips),
            zero=bool(encoder),
        )
        self.bottleneck_channels = hidden
        self.decoded_channels = (decoded[-2], decoded[-1])

    def encode(self, image: Tensor) -> list[Tensor]:
        *skips, deepest = self.encoder(image)
        return [*skips, self.transformer(deepest)]

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        maps, skips = [self.entry(features[-1])], features[-2::-1]
        for level, block in enumerate(self.up):
            maps.append(block(enlarged_beside(maps[-1], *skips[level : level + 1])))
        return self.head(maps[-1]), (maps[-2], maps[-1])


class Transformer(nn.Module):
    """From a map to a map. Attention spans `window` positions a side: set it to the crop's.

    A larger map is cut into windows, so it meets only the positions and sequence length of
    training, and its cost grows with its area and no faster.
    """

    def __init__(self, inputs: int, hidden: int, layers: int, window: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(inputs, hidden, 1)
        self.positions = nn.Parameter(torch.zeros(window, window, hidden))
        self.layers = nn.Sequential(
            nn.Dropout(DROPOUT),
            *(TransformerLayer(hidden) for _ in range(layers)),
            nn.LayerNorm(hidden, eps=1e-6),
        )

    def forward(self, maps: Tensor) -> Tensor:
        count, _, height, width = maps.shape
        tall, wide = min(height, len(self.positions)), min(width, len(self.positions))
        if height % tall or width % wide:
            maps = F.pad(maps, (0, -width % wide, 0, -height % tall), mode="reflect")
        grid = self.embed(maps).movedim(1, 3).unflatten(2, (-1, wide)).unflatten(1, (-1, tall))
        windows = grid.transpose(2, 3) + self.positions[:tall, :wide]  # (N, rows, columns, h, w, C)
        tokens = self.layers(windows.flatten(3, 4).flatten(0, 2))
        joined = tokens.view(windows.shape).transpose(2, 3).reshape(count, *maps.shape[2:], -1)
        return joined[:, :height, :width].movedim(3, 1)


class TransformerLayer(nn.Module):
    """torch's own layer takes a path at inference that ignores autocast on the CPU."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.to_heads = nn.Sequential(nn.LayerNorm(hidden, eps=1e-6), nn.Linear(hidden, 3 * hidden))
        self.from_heads = nn.Linear(hidden, hidden)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(hidden, eps=1e-6),
            nn.Linear(hidden, 4 * hidden),
            nn.GELU(),
            nn.Dropout(DROPOUT),
            nn.Linear(4 * hidden, hidden),
            nn.Dropout(DROPOUT),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (
            self.to_heads(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        )
        with sdpa_kernel(ATTENTION_KERNELS):
            attended = F.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.from_heads(attended.transpose(1, 2).flatten(2))
        return tokens + self.perceptron(tokens)
