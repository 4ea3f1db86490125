"""Parts of data sets, and a model's scores on them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image, rescale
from nuseg.data.pixels.slides import Picture
from nuseg.data.samples import DataSet
from nuseg.data.sets.opening import open_dataset
from nuseg.data.sets.splits import split
from nuseg.inference.detection import number_nuclei
from nuseg.models.model import Model
from nuseg.scoring.metrics import iou, score_instances


def subset(dataset: DataSet, names: Collection[str]) -> DataSet:
    return replace(dataset, samples=tuple(s for s in dataset.samples if s.name in names))


def consep_parts(folder: Path) -> tuple[DataSet, DataSet]:
    """The 18 tiles to learn from, and the 9 to score: those whose number is a multiple of 3."""
    dataset = open_dataset(folder)
    names = {sample.name for sample in dataset.samples}
    held_out = {name for name in names if int(name.rpartition("_")[2]) % 3 == 0}
    return subset(dataset, names - held_out), subset(dataset, held_out)


def adaptation_parts(name: str) -> tuple[DataSet, DataSet]:
    """A built-in set's images to adapt to in the first repeat, and its validation patients."""
    dataset = open_dataset(name)
    parts = split(dataset, 0)
    return subset(dataset, parts.train), subset(dataset, parts.scored_validation)


def labelled_pictures(dataset: DataSet) -> list:
    """Each image as a Picture, with its true nuclei."""
    images = [read_image(sample.image) for sample in dataset.samples]
    return [
        (Picture(image, sample.mpp), read_labels(sample.mask, image.shape))
        for image, sample in zip(images, dataset.samples, strict=True)
    ]


def coarser(pairs: list, factor: float) -> list:
    """`labelled_pictures` as a scanner with pixels `factor` times as wide would give them."""
    return [
        (
            Picture(rescale(picture.pixels, 1 / factor), picture.mpp * factor),
            rescale(truth, 1 / factor, labels=True),
        )
        for picture, truth in pairs
    ]


def mean_scores(model: Model, data: DataSet | list) -> dict[str, float]:
    """Mean IoU and PQ over the images, and the count of all nuclei as a share of the truth."""
    pairs = labelled_pictures(data) if isinstance(data, DataSet) else data
    found = [(number_nuclei(model, picture), truth) for picture, truth in pairs]
    scores = [score_instances(*pair) for pair in found]
    return {
        "iou": fmean(iou(nuclei > 0, truth > 0) for nuclei, truth in found),
        "pq": fmean(score["pq"] for score in scores),
        "count": sum(s["nuclei"] for s in scores) / sum(s["true_nuclei"] for s in scores),
    }
