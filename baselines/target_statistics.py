"""AdaBN: `source_only`, with each normalised layer standardised anew for the target."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from nuseg.errors import NusegError

from ._layer_outputs import for_each_normalised_layer
from .source_only import SourceOnly

# Of each domain, in one batch: a layer is then measured after those before it have changed.
MEASURED_PIXELS = 2**21
EPSILON = 1e-5


class TargetStatistics(SourceOnly):
    label = "Target statistics (AdaBN)"
    citation = "Li et al., Pattern Recognition, 2018"
    group = "modern"
    uses_target = True
    values_to_try = {"target_share": [0.1, 0.2, 0.3, 0.5]}

    target_share: float = 1.0  # of each mean and variance; the rest stays the source's

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        if not 0 <= self.target_share <= 1:
            raise NusegError(f"target_share is {self.target_share}. Give a share from 0 to 1.")
        # Each snapshot calibrates a deep copy of the method, and a function is not copied.
        self.source_images = lambda: source

    def calibrate(self, target: Iterator[Tensor]) -> None:
        if norms := [m for m in self.segmenter.modules() if isinstance(m, nn.BatchNorm2d)]:
            statistics = [s for norm in norms for s in norm.buffers() if s.is_floating_point()]
            of_source = [s.clone() for s in statistics]
            update_bn(target, self.segmenter)
            for of_target, kept in zip(statistics, of_source, strict=True):
                of_target.lerp_(kept, 1 - self.target_share)
            return

        first = next(target)
        crops = torch.cat([first, *islice(target, MEASURED_PIXELS // first[:, 0].numel())])
        moments: list[tuple[Tensor, Tensor]] = []
        for_each_normalised_layer(
            self.segmenter.eval(),
            self.source_crops(len(crops), crops.shape[2]),
            lambda features, *_: moments.append(torch.var_mean(features.float(), 0)),
        )
        for_each_normalised_layer(self.segmenter, crops, partial(self.restandardise, iter(moments)))

    def restandardise(
        self,
        of_source: Iterator[tuple[Tensor, Tensor]],
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> None:
        """Change a layer's weights, so that its `features` (positions, C) get the next moments."""
        variance, mean = next(of_source)
        own_variance, own_mean = torch.var_mean(features.float(), 0)
        mixed_variance = variance.lerp(own_variance, self.target_share)
        gain = ((variance + EPSILON) / (mixed_variance + EPSILON)).sqrt()
        shift = mean - gain * mean.lerp(own_mean, self.target_share)
        weight.movedim(0, -1).mul_(gain)
        bias.mul_(gain).add_(shift)

    def source_crops(self, count: int, side: int) -> Tensor:
        """Standardised crops, from the source's images in turn. They are the same every time."""
        images, random = self.source_images(), torch.Generator().manual_seed(0)
        side = min(side, *(min(image.shape[1:]) for image in images))
        crops = []
        for number in range(count):
            image = images[number * len(images) // count]
            top, left = (torch.randint(n - side + 1, (), generator=random) for n in image.shape[1:])
            crops.append(image[:, top : top + side, left : left + side])
        return self.standardise_source(torch.stack(crops) / 255)
