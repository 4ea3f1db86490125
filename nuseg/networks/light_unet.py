"""A small U-Net on a pretrained encoder: the backbone of the `fast` recipe and of users' models."""

import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.networks.encoders import Encoder
from nuseg.networks.segmenter import Segmenter


class LightUNet(Segmenter):
    """Skips are added, not concatenated, and nothing depends on the batch or the whole image.

    The decoder stops at the encoder's finest stride. There each position predicts the logits of
    its own block of pixels, which costs far less than convolutions at full resolution.
    """

    def __init__(
        self,
        encoder: str,
        outputs: int = 1,
        width: int = 48,
        max_stride: int = 16,
        pretrained: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(encoder, max_stride, pretrained)
        self.lateral = nn.ModuleList(nn.Conv2d(c, width, 1) for c in self.encoder.channels)
        self.merge = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True))
            for _ in self.encoder.channels[1:]
        )
        block = self.encoder.strides[0] // 2
        self.head = nn.Sequential(
            nn.Conv2d(width, outputs * block**2, 3, padding=1), nn.PixelShuffle(block)
        )
        self.stride = self.encoder.strides[-1]
        self.bottleneck_channels = self.encoder.channels[-1]
        self.decoded_channels = (width, width)

    def encode(self, image: Tensor) -> list[Tensor]:
        return self.encoder(image)

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        *skips, deepest = (conv(f) for conv, f in zip(self.lateral, features, strict=True))
        maps = [deepest]
        for merge, skip in zip(self.merge, reversed(skips), strict=True):
            maps.append(merge(skip + F.interpolate(maps[-1], skip.shape[2:])))
        return self.head(maps[-1]), (maps[-2], maps[-1])
