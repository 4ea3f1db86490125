"""The paper's U-Net, which is both its segmenter and its reconstruction network."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.errors import unknown_name
from nuseg.networks.segmenter import Segmenter
from nuseg.networks.standardiser import Standardiser

NORMS = ("batch", "none")


class ConvBeforeBatchNorm(nn.Conv2d):
    """Has the published network's bias, but adds none: BatchNorm would subtract it again."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self.weight, padding=self.padding)


def conv_block(inputs: int, outputs: int, norm: str = "batch") -> nn.Sequential:
    """Twice a 3x3 convolution, BatchNorm unless `norm` is "none", and ReLU."""
    if norm not in NORMS:
        raise unknown_name("norm", norm, NORMS)
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        kind = ConvBeforeBatchNorm if norm == "batch" else nn.Conv2d
        convolution = kind(channels, outputs, 3, padding=1)
        layers.append(convolution)
        if norm == "batch":
            layers.append(nn.BatchNorm2d(outputs))
        else:
            # With nothing to rescale it, the default initialisation lets the signal fade.
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class UNet(Segmenter):
    def __init__(
        self,
        outputs: int = 1,
        width: int = 64,
        depth: int = 4,
        norm: str = "batch",
        inputs: int = 3,
    ) -> None:
        super().__init__()
        skips = [width * 2**level for level in range(depth)]
        encoded = [*skips, skips[-1]]
        decoded = [*reversed(skips[:-1]), width]
        self.down = nn.ModuleList(conv_block(a, b, norm) for a, b in pairwise([inputs, *encoded]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(c, c, 2, stride=2) for c in reversed(skips))
        self.up = nn.ModuleList(
            conv_block(2 * skip, channels, norm)
            for skip, channels in zip(reversed(skips), decoded, strict=True)
        )
        self.head = nn.Conv2d(width, outputs, 1)
        self.normalised_bottleneck = norm == "batch"
        self.stride = 2**depth
        self.context = 6 * self.stride
        self.bottleneck_channels = encoded[-1]
        self.decoded_channels = (decoded[-2], decoded[-1])

    def encode(self, image: Tensor) -> list[Tensor]:
        features = [self.down[0](image)]
        for block in self.down[1:]:
            features.append(block(F.max_pool2d(features[-1], 2)))
        return features

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        maps = [features[-1]]
        for enlarge, block, skip in zip(self.enlarge, self.up, features[-2::-1], strict=True):
            maps.append(block(torch.cat([skip, enlarge(maps[-1])], dim=1)))
        return self.head(maps[-1]), (maps[-2], maps[-1])


class Reconstructor(nn.Module):
    """R: from a probability map (N, 1, H, W) to an image (N, 3, H, W) in `units`.

    Those are the target's own mean and deviation in every recipe, as in the paper. In the source's,
    the error, and so the weight of its loss, would grow with the gap between the domains.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.unet = UNet(outputs=3, width=width, inputs=1)
        self.units = Standardiser()

    def forward(self, probability: Tensor) -> Tensor:
        return self.unet(probability).logits
