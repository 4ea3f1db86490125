"""A small U-Net on a pretrained encoder: the backbone of the `fast` recipe and of users' models."""

import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.networks.encoders import Encoder
from nuseg.networks.segmenter import Segmenter
from nuseg.networks.streamlining import FloatLayerNorm2d


class LightUNet(Segmenter):
    """Skips are added, not concatenated, and nothing depends on the batch or the whole image.

    Each position is normalised by itself. Without that, the Dice loss alone can saturate the
    logits early on, and the network then calls everything a nucleus for good.

    The decoder stops at the encoder's finest stride. There each position predicts a block of
    half-resolution logits, which costs far less than convolutions at a finer stride.
    """

    def __init__(
        self,
        encoder: str,
        outputs: int = 1,
        width: int = 48,
        max_stride: int = 16,
        last_blocks: int | None = None,
        pretrained: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(encoder, max_stride, pretrained, last_blocks)
        self.lateral = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, width, 1), FloatLayerNorm2d(width))
            for channels in self.encoder.channels
        )
        self.merge = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1),
                nn.ReLU(inplace=True),
                FloatLayerNorm2d(width),
            )
            for _ in self.encoder.channels[1:]
        )
        block = self.encoder.strides[0] // 2
        classifier = nn.Conv2d(width, outputs * block**2, 3, padding=1)
        nn.init.zeros_(classifier.weight)
        self.head = nn.Sequential(classifier, nn.PixelShuffle(block))
        self.stride = self.encoder.strides[-1]
        self.context = 6 * self.stride
        self.bottleneck_channels = self.encoder.channels[-1]
        self.decoded_channels = (width, width)

    def encode(self, image: Tensor) -> list[Tensor]:
        return self.encoder(image)

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        *skips, deepest = (layer(f) for layer, f in zip(self.lateral, features, strict=True))
        maps = [deepest]
        for merge, skip in zip(self.merge, reversed(skips), strict=True):
            maps.append(merge(skip + F.interpolate(maps[-1], skip.shape[2:])))
        return self.head(maps[-1]), (maps[-2], maps[-1])
