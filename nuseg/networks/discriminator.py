"""The five-layer patch discriminator that the adversarial methods share."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from nuseg.networks.precision import reduced_precision


class Discriminator(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for a, b in pairwise([inputs, width, 2 * width, 4 * width, 8 * width, 1]):
            layers += [nn.Conv2d(a, b, 4, stride=2, padding=1), nn.LeakyReLU(0.2, inplace=True)]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, maps: Tensor) -> Tensor:
        """Logits of "real", (N, 1, H/32, W/32)."""
        with reduced_precision(maps.device):
            return self.layers(maps.contiguous(memory_format=torch.channels_last)).float()

    def loss(self, real: Tensor, *fakes: Tensor) -> Tensor:
        """The sum of the logistic losses on each input. Only the discriminator gets gradient."""
        total = F.softplus(-self(real.detach())).mean()
        for fake in fakes:
            total = total + F.softplus(self(fake.detach())).mean()
        return total

    def fooling_loss(self, fake: Tensor) -> Tensor:
        """-mean log D(fake) for each image, (N,). Only what made `fake` gets gradient."""
        frozen = {name: weight.detach() for name, weight in self.named_parameters()}
        return F.softplus(-functional_call(self, frozen, (fake,))).mean((1, 2, 3))
