"""Macenko: every image, in training and in use, is restained to one reference."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import dice_loss
from nuseg.networks.standardiser import Standardiser

GLASS = 240
REFERENCE_STAINS = ((0.5626, 0.2159), (0.7201, 0.8012), (0.4062, 0.5581))  # columns: H, E
REFERENCE_MAXIMA = (1.9705, 1.0308)
MAX_PIXELS = 2**16  # estimates use an even grid of about this many
# With a smaller share of tissue, an image's 99th percentile is no longer a nucleus.
SPARSE_SHARE = 0.15
# Past any of these there are not two stains to find, and the image is not restained.
MIN_PIXELS, MIN_ANGLE, MAX_GAIN = 100, 0.15, 5.0


class Macenko(Method):
    label = "Macenko"
    citation = "Macenko et al., ISBI, 2009"
    uses_target = False
    inference_parts = ("standardise_restained",)
    values_to_try = {"white_balance": [True], "percentile": [0.5, 5.0]}

    min_density: float = 0.15  # a pixel with less in any channel is not tissue
    percentile: float = 1.0  # the stains lie this far in from the extreme angles
    white_balance: bool = False  # take each image's brightest pixels for glass, in place of GLASS

    def build(self, width: int) -> None:
        self.standardise_restained = Standardiser()
        self.register_buffer("source_mappings", torch.empty(0, 3, 4), persistent=False)

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        mappings = torch.stack([self.mapping(image / 255) for image in source])
        restained = (restain(x[None] / 255, m[None]) for x, m in zip(source, mappings, strict=True))
        self.standardise_restained.fit([(255 * rgb[0]).round().byte() for rgb in restained])
        self.source_mappings = mappings.to(self.standardise_restained.mean.device)

    def step(self, batch: Batch) -> Iterator[Terms]:
        rgb = restain(batch.source.rgb, self.source_mappings[batch.source.index])
        source = self.segmenter(self.standardise_restained(rgb))
        yield {"seg": dice_loss(source.probability, batch.source.mask)}

    def predict(self, rgb: Tensor, standardise: Standardiser) -> Tensor:
        mappings = torch.stack([self.mapping(image) for image in rgb])
        return super().predict(restain(rgb, mappings), self.standardise_restained)

    def mapping(self, rgb: Tensor) -> Tensor:
        """From an image's optical densities to the reference's: a matrix and a shift, (3, 4)."""
        spacing = math.ceil(math.sqrt(rgb[0].numel() / MAX_PIXELS))
        pixels = density(rgb[:, ::spacing, ::spacing].flatten(1).cpu().double())
        white = self.white_balance * pixels.quantile(0.01, dim=1, keepdim=True)
        is_tissue = (pixels - white).amin(0) >= self.min_density
        tissue = pixels[:, is_tissue]
        if is_tissue.double().mean() < SPARSE_SHARE:
            # The glass would set the stains' strengths, and its own faint tint be taken for stain.
            glass, pixels = pixels.median(dim=1, keepdim=True).values, tissue
        else:
            glass = white
        matrix = self.stain_matrix(tissue - glass, pixels - glass)
        if matrix is None:
            matrix, glass = torch.eye(3).to(pixels), white
        return torch.cat([matrix, -matrix @ glass], dim=1).to(rgb.device, torch.float32)

    def stain_matrix(self, tissue: Tensor, pixels: Tensor) -> Tensor | None:
        """The stains' colours are those of `tissue`, and their strengths those of `pixels`."""
        if tissue.shape[1] < MIN_PIXELS:
            return None
        plane = torch.linalg.eigh(tissue.cov()).eigenvectors[:, [2, 1]]
        # Angles are measured from the mean colour, so that none wraps around.
        along, across = plane.T @ tissue
        centre = torch.atan2(across.mean(), along.mean())
        angles = (torch.atan2(across, along) - centre + math.pi) % math.tau - math.pi
        # Whether there are two stains does not depend on `percentile`.
        shares = angles.new_tensor([1, 99, self.percentile, 100 - self.percentile]) / 100
        widest, ends = (centre + angles.quantile(shares)).split(2)
        if widest[1] - widest[0] < MIN_ANGLE:
            return None
        stains = plane @ torch.stack([ends.cos(), ends.sin()])
        unmix = torch.linalg.pinv(stains[:, stains[0].argsort(descending=True)])
        maxima = (unmix @ pixels).quantile(0.99, dim=1)
        reference = pixels.new_tensor(REFERENCE_MAXIMA)
        if (MAX_GAIN * maxima < reference).any():
            return None
        return pixels.new_tensor(REFERENCE_STAINS) * reference / maxima @ unmix


def density(rgb: Tensor) -> Tensor:
    return -torch.log((255 * rgb + 1) / GLASS)


def restain(rgb: Tensor, mappings: Tensor) -> Tensor:
    """Images (N, 3, H, W), each through its own mapping."""
    mapped = torch.baddbmm(mappings[..., 3:], mappings[..., :3], density(rgb).flatten(2))
    return ((GLASS * torch.exp(-mapped.unflatten(2, rgb.shape[2:])) - 1) / 255).clamp(0, 1)
