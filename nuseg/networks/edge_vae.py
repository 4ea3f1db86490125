"""EndoUDA's variational autoencoder: a latent vector per tile, and the image's edges."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.errors import NusegError
from nuseg.networks.precision import reduced_precision

LATENT = 64
SLOPE = 0.2
GRID = 4  # the side of the maps next to the linear layers
# From a variance of 1, the noise drowns the untrained means, and the decoder learns to ignore both.
FIRST_LOG_VARIANCE, MOST_LOG_VARIANCE = -6.0, 2.0
# At a deviation of 1, the wide first layer takes steps too large for a short training's rate.
FEATURE_DEVIATION = 0.25
MOMENTUM, LEAST_VARIANCE = 0.05, 1e-3


class FeatureScaling(nn.Module):
    """Standardises each channel by running moments, in training too, and so never by the batch.

    Most of a pretrained map is the same for every image, which hides what tells tiles apart.
    """

    mean: Tensor
    deviation: Tensor
    batches: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.full((channels, 1, 1), FEATURE_DEVIATION))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, maps: Tensor) -> Tensor:
        return (maps - self.mean) * (FEATURE_DEVIATION / self.deviation)

    @torch.no_grad()
    def follow(self, maps: Tensor) -> None:
        share = self.batches.add_(1).reciprocal().clamp_min(MOMENTUM)
        self.mean.lerp_(maps.mean((0, 2, 3))[:, None, None], share)
        variance = (maps - self.mean).square().mean((0, 2, 3))[:, None, None]
        self.deviation.square_().lerp_(variance + LEAST_VARIANCE, share).sqrt_()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        # Model folders of format 1 have no moments, and the first ones change nothing.
        super()._load_from_state_dict(self.state_dict(prefix=prefix) | state, prefix, *rest)


class EdgeVAE(nn.Module):
    """Images run from -1 to 1. Latents are maps (N, LATENT, rows, columns), a position per tile."""

    def __init__(self, features: int, width: int, tile: int) -> None:
        super().__init__()
        doublings = (tile // GRID).bit_length() - 1
        if doublings < 1 or tile != GRID * 2**doublings:
            raise NusegError(f"endouda: tile is {tile}, but must be a power of two from 8 up.")
        channels, hidden = 2 * width, 16 * width
        moments = nn.Linear(hidden, 2 * LATENT)
        nn.init.constant_(moments.bias[LATENT:], FIRST_LOG_VARIANCE)
        self.scaling = FeatureScaling(features)
        self.encoder = nn.Sequential(
            *_activated(nn.Conv2d(features, 8 * width, 3, padding=1)),
            *_activated(nn.Conv2d(8 * width, channels, 3, padding=1)),
            nn.Flatten(),
            *_activated(nn.Linear(channels * GRID**2, hidden)),
            moments,
        )
        self.expand = nn.Sequential(
            *_activated(nn.Linear(LATENT, hidden), nn.Linear(hidden, channels * GRID**2)),
            nn.Unflatten(1, (channels, GRID, GRID)),
        )
        *hidden_layers, last = (
            nn.ConvTranspose2d(a, b, 3, stride=2, padding=1, output_padding=1)
            for a, b in pairwise([channels] * doublings + [3])
        )
        self.enlarge = nn.Sequential(*_activated(*hidden_layers), last, nn.Tanh())
        self.finish = nn.Sequential(
            *_activated(nn.Conv2d(9, channels, 3, padding=1)),
            *_activated(nn.Conv2d(channels, channels, 3, padding=1)),
            nn.Conv2d(channels, 3, 3, padding=1),
        )

    def encode(
        self, features: Tensor, rows: int, columns: int, learn: bool
    ) -> tuple[Tensor, Tensor]:
        """The mean and log-variance of each tile, from the backbone's map of all of them."""
        pooled = F.adaptive_max_pool2d(features, (GRID * rows, GRID * columns)).float()
        if learn:
            self.scaling.follow(pooled)
        with reduced_precision(features.device):
            moments = self.encoder(cut_tiles(self.scaling(pooled), GRID, GRID))
        mean, log_variance = moments.float().view(-1, rows, columns, 2 * LATENT).chunk(2, dim=3)
        return mean.movedim(3, 1), log_variance.movedim(3, 1).clamp_max(MOST_LOG_VARIANCE)

    def decode(self, latent: Tensor, edges: Tensor) -> Tensor:
        """An image of the size of `edges`, which is `sobel` of the image to redraw."""
        with reduced_precision(latent.device):
            seeds = self.expand(latent.movedim(1, 3).flatten(0, 2))
            tiles = self.enlarge(seeds.contiguous(memory_format=torch.channels_last))
            canvas = join_tiles(tiles, *latent.shape[2:])[..., : edges.shape[2], : edges.shape[3]]
            both = torch.cat([canvas, edges.to(canvas.dtype)], dim=1)
            return self.finish(both.contiguous(memory_format=torch.channels_last)).float().tanh()


def cut_tiles(maps: Tensor, height: int, width: int) -> Tensor:
    """(N, C, rows * height, columns * width) to (N * rows * columns, C, height, width)."""
    tiles = maps.unflatten(3, (-1, width)).unflatten(2, (-1, height))
    return tiles.permute(0, 2, 4, 1, 3, 5).flatten(0, 2)


def join_tiles(tiles: Tensor, rows: int, columns: int) -> Tensor:
    """The inverse of `cut_tiles`."""
    return (
        tiles.unflatten(0, (-1, rows, columns)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
    )


def sobel(image: Tensor) -> Tensor:
    """Each channel's vertical, then each channel's horizontal derivative, (N, 6, H, W)."""
    padded = F.pad(image, (1, 1, 1, 1), mode="replicate")
    down = padded[:, :, 2:] - padded[:, :, :-2]
    across = padded[..., 2:] - padded[..., :-2]
    vertical = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    horizontal = across[:, :, :-2] + 2 * across[:, :, 1:-1] + across[:, :, 2:]
    return torch.cat([vertical, horizontal], dim=1)


def _activated(*layers: nn.Linear | nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    """Under torch's default initialisation the latent fades before it reaches the image."""
    for layer in layers:
        # A stride-2 transposed convolution gives each output a quarter of its kernel.
        gain = 2.0 if isinstance(layer, nn.ConvTranspose2d) else 1.0
        nn.init.kaiming_normal_(layer.weight, a=SLOPE).data.mul_(gain)
    return [part for layer in layers for part in (layer, nn.LeakyReLU(SLOPE, inplace=True))]
