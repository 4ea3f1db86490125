"""A prepared data set as one repeat sees it."""

from collections.abc import Iterable
from pathlib import Path

from nuseg.data.samples import Sample
from nuseg.data.sets.prepared import open_prepared, read_index
from nuseg.data.sets.splits import source_split, split
from nuseg.specs.layout import Layout
from nuseg.specs.runs import Run


class Fold:
    """A data set that the run is tested on has folds. Any other is its source, used whole."""

    def __init__(self, layout: Layout, run: Run, name: str) -> None:
        folder = layout.dataset(name)
        self.dataset = open_prepared(folder)
        self.facts = read_index(folder)
        if any(readout.dataset == name for readout in run.readouts):
            self.split = split(self.dataset, run.repeat, run.split)
        else:
            self.split = source_split(self.dataset, run.split)
        self.train = self._samples(self.split.train)
        self.validation = self._samples(self.split.scored_validation)
        self.test = [] if run.trial else self._samples(self.split.test)

    def _samples(self, names: Iterable[str]) -> list[Sample]:
        wanted = set(names)
        return [sample for sample in self.dataset.samples if sample.name in wanted]


def mask_of(sample: Sample) -> Path:
    assert sample.mask, "a prepared data set has a mask for every image"
    return sample.mask
