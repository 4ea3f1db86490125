"""EndoUDA's variational autoencoder: a latent vector per tile, and the image's edges."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.errors import NusegError
from nuseg.networks.precision import reduced_precision

LATENT = 64
SLOPE = 0.2
GRID = 4  # the side of the maps next to the linear layers


class EdgeVAE(nn.Module):
    """Images run from -1 to 1. Latents are maps (N, LATENT, rows, columns), a position per tile."""

    def __init__(self, features: int, width: int, tile: int) -> None:
        super().__init__()
        doublings = (tile // GRID).bit_length() - 1
        if doublings < 1 or tile != GRID * 2**doublings:
            raise NusegError(f"endouda: tile is {tile}, but must be a power of two from 8 up.")
        channels, hidden = 2 * width, 16 * width
        self.encoder = nn.Sequential(
            *_activated(nn.Conv2d(features, 8 * width, 3, padding=1)),
            *_activated(nn.Conv2d(8 * width, channels, 3, padding=1)),
            nn.Flatten(),
            *_activated(nn.Linear(channels * GRID**2, hidden)),
            nn.Linear(hidden, 2 * LATENT),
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

    def encode(self, features: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """The mean and log-variance of each tile, from the backbone's map of all of them."""
        with reduced_precision(features.device):
            pooled = F.adaptive_max_pool2d(features, (GRID * rows, GRID * columns))
            tiles = pooled.unflatten(3, (columns, GRID)).unflatten(2, (rows, GRID))
            moments = self.encoder(tiles.permute(0, 2, 4, 1, 3, 5).flatten(0, 2))
        mean, log_variance = moments.float().view(-1, rows, columns, 2 * LATENT).chunk(2, dim=3)
        return mean.movedim(3, 1), log_variance.movedim(3, 1)

    def decode(self, latent: Tensor, edges: Tensor) -> Tensor:
        """An image of the size of `edges`, which is `sobel` of the image to redraw."""
        count, _, rows, columns = latent.shape
        with reduced_precision(latent.device):
            seeds = self.expand(latent.movedim(1, 3).flatten(0, 2))
            tiles = self.enlarge(seeds.contiguous(memory_format=torch.channels_last))
            canvas = tiles.unflatten(0, (count, rows, columns)).permute(0, 3, 1, 4, 2, 5)
            canvas = canvas.flatten(4).flatten(2, 3)[..., : edges.shape[2], : edges.shape[3]]
            both = torch.cat([canvas, edges.to(canvas.dtype)], dim=1)
            return self.finish(both.contiguous(memory_format=torch.channels_last)).float().tanh()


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
