"""FCN-8s (Long, Shelhamer and Darrell, 2015)."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.networks.decoder_layers import PositionNorm, activated, logit_head
from nuseg.networks.encoders import Encoder
from nuseg.networks.segmenter import Segmenter


class FCN8s(Segmenter):
    """Scores at strides 32, 16 and 8 are summed. The trunk is VGG-16, or a named timm encoder.

    From scratch, one step of Adam moves the wide head's score by about 10, which saturates the Dice
    loss for good. `head_scale` damps that score.
    """

    stride = 32
    context = 224

    def __init__(
        self,
        outputs: int = 1,
        width: int = 64,
        hidden: int = 4096,
        norm: str = "none",
        encoder: str | None = None,
        pretrained: bool = True,
        head_scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(encoder, self.stride, pretrained) if encoder else VGG16(width, norm)
        *_, eighth, sixteenth, deepest = self.encoder.channels
        # On a small crop the deepest map has too few positions for BatchNorm.
        head_norm = "none" if norm == "batch" else norm
        self.classifier = nn.Sequential(
            *activated(deepest, hidden, head_norm, 7),
            nn.Dropout(0.5),
            *activated(hidden, hidden, head_norm, 1),
            nn.Dropout(0.5),
            logit_head(hidden, outputs, 1, 1, zero=bool(encoder)),
        )
        self.skip_scores = nn.ModuleList(
            nn.Sequential(
                PositionNorm(channels) if norm == "layer" else nn.Identity(),
                logit_head(channels, outputs, 1, 1, zero=bool(encoder)),
            )
            for channels in (sixteenth, eighth)
        )
        self.head_scale = head_scale
        self.bottleneck_channels = deepest
        self.decoded_channels = (outputs, outputs)

    def encode(self, image: Tensor) -> list[Tensor]:
        return self.encoder(image)[-3:]

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        scores = [self.head_scale * self.classifier(features[-1])]
        for score, skip in zip(self.skip_scores, features[-2::-1], strict=True):
            scores.append(score(skip) + F.interpolate(scores[-1], skip.shape[2:], mode="bilinear"))
        return scores[-1], (scores[-2], scores[-1])


class VGG16(nn.Module):
    """The thirteen convolutions. `forward` gives the map after each pooling."""

    def __init__(self, width: int, norm: str) -> None:
        super().__init__()
        self.channels = [width, 2 * width, 4 * width, 8 * width, 8 * width]
        self.stages = nn.ModuleList()
        for (first, last), count in zip(
            pairwise([3, *self.channels]), (2, 2, 3, 3, 3), strict=True
        ):
            sizes = pairwise([first] + [last] * count)
            layers = [layer for a, b in sizes for layer in activated(a, b, norm)]
            self.stages.append(nn.Sequential(*layers, nn.MaxPool2d(2)))

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [image]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
