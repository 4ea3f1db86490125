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
# Below any of these there are not two stains to find, and the image is left as it is.
MIN_PIXELS, MIN_ANGLE, MIN_CONCENTRATION = 100, 0.01, 0.05


class Macenko(Method):
    label = "Macenko"
    citation = "Macenko et al., ISBI, 2009"
    uses_target = False
    inference_parts = ("standardise_restained",)

    min_density: float = 0.15  # a pixel with less in any channel is not tissue
    percentile: float = 1.0  # the stains lie this far in from the extreme angles

    def build(self, width: int) -> None:
        self.standardise_restained = Standardiser()
        self.register_buffer("source_mappings", torch.empty(0, 3, 3), persistent=False)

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
        """The (3, 3) matrix from the optical densities of one image to the reference's."""
        unchanged = torch.eye(3, device=rgb.device)
        spacing = math.ceil(math.sqrt(rgb[0].numel() / MAX_PIXELS))
        pixels = density(rgb[:, ::spacing, ::spacing].flatten(1).cpu().double())
        tissue = pixels[:, pixels.amin(0) >= self.min_density]
        if tissue.shape[1] < MIN_PIXELS:
            return unchanged
        plane = torch.linalg.eigh(tissue.cov()).eigenvectors[:, [2, 1]]
        # Angles are measured from the mean colour, so that none wraps around.
        along, across = plane.T @ tissue
        centre = torch.atan2(across.mean(), along.mean())
        angles = (torch.atan2(across, along) - centre + math.pi) % math.tau - math.pi
        ends = centre + angles.quantile(
            angles.new_tensor([self.percentile, 100 - self.percentile]) / 100
        )
        if ends[1] - ends[0] < MIN_ANGLE:
            return unchanged
        stains = plane @ torch.stack([ends.cos(), ends.sin()])
        unmix = torch.linalg.pinv(stains[:, stains[0].argsort(descending=True)])
        maxima = (unmix @ pixels).quantile(0.99, dim=1)
        if maxima.min() < MIN_CONCENTRATION:
            return unchanged
        mix = pixels.new_tensor(REFERENCE_STAINS) * pixels.new_tensor(REFERENCE_MAXIMA) / maxima
        return (mix @ unmix).to(unchanged)


def density(rgb: Tensor) -> Tensor:
    return -torch.log((255 * rgb + 1) / GLASS)


def restain(rgb: Tensor, mappings: Tensor) -> Tensor:
    """Images (N, 3, H, W), each through its own matrix."""
    mapped = (mappings @ density(rgb).flatten(2)).unflatten(2, rgb.shape[2:])
    return ((GLASS * torch.exp(-mapped) - 1) / 255).clamp(0, 1)
