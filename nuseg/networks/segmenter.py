"""What every backbone takes and gives."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.networks.precision import reduced_precision


@dataclass(frozen=True)
class Prediction:
    """A segmenter's output. The feature maps may be bfloat16: call `float()` before a loss."""

    logits: Tensor  # (N, C, H, W) float32; the head's outputs, of which the first is "nucleus"
    bottleneck: Tensor  # the encoder's deepest map, normalised
    decoded: tuple[Tensor, Tensor]  # the decoder's second-last and last maps

    @cached_property
    def probability(self) -> Tensor:
        return self.logits.sigmoid()


class Segmenter(nn.Module):
    """A backbone fills in these attributes, `encode` and `decode`."""

    stride: int  # what the sides of `encode`'s input must be multiples of
    context: int = 64  # pixels around a tile that make its answer that of the whole image
    bottleneck_channels: int
    decoded_channels: tuple[int, int]
    normalised_bottleneck: bool = False
    # In a small crop every position of the deepest map sees padding, and a network that has only
    # seen such crops misses nuclei in whole images. A mosaic trains on four crops side by side.
    mosaic: bool = False
    logit_offset: float = 0.0
    logit_outputs: int | None = None  # how many outputs, from the first, get that offset

    def encode(self, image: Tensor) -> list[Tensor]:
        """Feature maps, finest first."""
        raise NotImplementedError

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Logits at any resolution, and the last two maps before them."""
        raise NotImplementedError

    def each(self, *batches: Tensor) -> list[Prediction]:
        """The prediction for each batch, from one quicker pass if that gives the same."""
        if self._has_batch_norm or len({batch.shape[1:] for batch in batches}) > 1:
            return [self(batch) for batch in batches]
        whole, sizes = self(torch.cat(batches)), [len(batch) for batch in batches]
        parts = (maps.split(sizes) for maps in (whole.logits, whole.bottleneck, *whole.decoded))
        return [
            Prediction(logits, bottleneck, (coarse, fine))
            for logits, bottleneck, coarse, fine in zip(*parts, strict=True)
        ]

    @cached_property
    def _has_batch_norm(self) -> bool:
        return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in self.modules())

    def forward(self, image: Tensor, feature_dropout: float = 0.0) -> Prediction:
        """Segment standardised images (N, 3, H, W) of any size."""
        count, _, height, width = image.shape
        fits = not (count % 4 or height % self.stride or width % self.stride)
        if not (self.mosaic and self.training and fits):
            return self._predict(image, feature_dropout)
        whole = self._predict(_joined(image), feature_dropout)
        logits, bottleneck, coarse, fine = map(
            _parted, (whole.logits, whole.bottleneck, *whole.decoded)
        )
        return Prediction(logits.contiguous(), bottleneck, (coarse, fine))

    def _predict(self, image: Tensor, feature_dropout: float) -> Prediction:
        height, width = image.shape[2:]
        if height % self.stride or width % self.stride:
            padding = (0, -width % self.stride, 0, -height % self.stride)
            image = F.pad(image, padding, mode="replicate")
        with reduced_precision(image.device):
            features = self.encode(image.contiguous(memory_format=torch.channels_last))
            if feature_dropout:
                features = [F.dropout2d(feature, feature_dropout) for feature in features]
            logits, decoded = self.decode(features)
        logits = logits.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        logits[:, : self.logit_outputs] += self.logit_offset
        if logits.shape[2:] != image.shape[2:]:
            logits = F.interpolate(logits, image.shape[2:], mode="bilinear")
        bottleneck = features[-1]
        if not self.normalised_bottleneck:
            # The clustering losses can fall without limit by growing features that nothing bounds.
            channels_last = bottleneck.movedim(1, -1)
            bottleneck = F.layer_norm(channels_last, channels_last.shape[-1:]).movedim(-1, 1)
        return Prediction(logits[..., :height, :width], bottleneck, decoded)


def _joined(crops: Tensor) -> Tensor:
    """(4 N, C, H, W) to (N, C, 2 H, 2 W)."""
    return crops.unflatten(0, (-1, 2, 2)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)


def _parted(maps: Tensor) -> Tensor:
    """The inverse of `_joined`, with channels last in memory."""
    quarters = maps.unflatten(3, (2, -1)).unflatten(2, (2, -1)).permute(0, 2, 4, 3, 5, 1)
    return quarters.flatten(0, 2).movedim(3, 1)
