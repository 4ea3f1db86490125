"""A control: `source_only` whose input and BatchNorm statistics are taken from the target."""

from collections.abc import Iterator

from torch import Tensor
from torch.optim.swa_utils import update_bn

from .source_only import SourceOnly


class TargetStatistics(SourceOnly):
    label = "Target statistics (AdaBN)"
    citation = "Li et al., Pattern Recognition, 2018"
    group = "modern"
    uses_target = True

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        # The source too: a recipe may have given it one mean for all channels.
        self.standardise_source.fit(source)
        self.standardise_target.fit(target)

    def calibrate(self, target: Iterator[Tensor]) -> None:
        update_bn(target, self.segmenter)
