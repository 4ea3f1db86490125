"""EndoUDA (a port): a VAE trained on the source redraws each image before it is segmented."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import cross_entropy, dice_loss
from nuseg.networks.edge_vae import EdgeVAE, cut_tiles, join_tiles, sobel
from nuseg.networks.precision import reduced_precision
from nuseg.networks.segmenter import Prediction
from nuseg.networks.standardiser import Standardiser

from ._similarity import correlation, structural_similarity


class EndoUDA(Method):
    label = "EndoUDA"
    citation = "Celik et al., MICCAI, 2021"
    group = "baseline"
    uses_target = False
    inference_parts = ("vae", "standardise_source")
    segmenter_parts = ("vae",)
    values_to_try = {"divergence_ramp": [0.25, 0.5], "reconstruction_weight": [2.0]}

    reconstruction_weight: float = 10.0
    divergence_weight: float = 1.0
    divergence_ramp: float = 0.0  # the share of training over which that weight rises from 0
    tile: int = 128
    search_steps: int = 40
    search_rate: float = 0.05
    segment_drawing: bool = True  # False is an ablation, in which the segmenter sees the image

    def build(self, width: int) -> None:
        self.vae = EdgeVAE(self.segmenter.bottleneck_channels, width, self.tile)

    def step(self, batch: Batch) -> Iterator[Terms]:
        image, mask = 2 * batch.source.rgb - 1, batch.source.mask
        mean, log_variance = self.encode(batch.source.image, learn=True)
        latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        redrawn = self.vae.decode(latent, sobel(image))
        source = self.segment(redrawn if self.segment_drawing else image)
        overlap = 1 - dice_loss(source.probability, mask)
        error = F.mse_loss(redrawn, image) + F.l1_loss(redrawn, image)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).mean() / 2
        annealing = (
            (batch.progress / self.divergence_ramp).clamp_max(1) if self.divergence_ramp else 1
        )
        yield {
            "seg": cross_entropy(source.logits, mask) - overlap.log(),
            "reconstruction": self.reconstruction_weight * error,
            "divergence": self.divergence_weight * annealing * divergence,
        }

    def predict(self, rgb: Tensor, standardise: Standardiser) -> Tensor:
        if not self.segment_drawing:
            return self.segment(2 * rgb - 1).logits
        mean, _ = self.encode(standardise(rgb))
        return self.segment(self.vae.decode(mean, sobel(2 * rgb - 1))).logits

    def refine(self, rgb: Tensor, standardise: Standardiser) -> Tensor:
        """Search each tile's latent for the source-like drawing closest to the image."""
        if not self.segment_drawing:
            return self.predict(rgb, standardise)
        image = 2 * rgb - 1
        edges = sobel(image)
        latent = self.encode(standardise(rgb))[0].detach().clone().requires_grad_()
        # Adam ignores the scale of the gradient, so a tile's path is the same in any batch.
        optimiser = torch.optim.Adam([latent], self.search_rate, eps=1e-12)
        for _ in range(self.search_steps):
            with torch.enable_grad():
                loss = self.mismatch(self.vae.decode(latent, edges), image)
                (latent.grad,) = torch.autograd.grad(loss, latent)
            optimiser.step()
        return self.segment(self.vae.decode(latent.detach(), edges)).logits

    def mismatch(self, redrawn: Tensor, image: Tensor) -> Tensor:
        correlated = correlation(redrawn, image, self.tile).mean()
        return 0.25 * (1 - correlated) + 0.75 * (1 - structural_similarity(redrawn, image).mean())

    def encode(self, image: Tensor, learn: bool = False) -> tuple[Tensor, Tensor]:
        """The VAE shares the segmenter's encoder, which sees each tile by itself."""
        height, width = image.shape[2:]
        side = max(self.tile, self.segmenter.stride)
        image = F.pad(image, (0, -width % side, 0, -height % side), mode="replicate")
        # Model folders of format 1, which have no moments, were trained on the whole image's map.
        block = (side, side) if learn or self.vae.scaling.batches else image.shape[2:]
        blocks = cut_tiles(image, *block).contiguous(memory_format=torch.channels_last)
        with reduced_precision(image.device):
            features = self.segmenter.encode(blocks)[-1]
        features = join_tiles(features, image.shape[2] // block[0], image.shape[3] // block[1])
        rows, columns = (length // self.tile for length in image.shape[2:])
        return self.vae.encode(features, rows, columns, learn)

    def segment(self, redrawn: Tensor) -> Prediction:
        """What the VAE draws is in the source's colours, whatever it was shown."""
        return self.segmenter(self.standardise_source((redrawn + 1) / 2))
