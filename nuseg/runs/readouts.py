"""What follows a run's training: validating its snapshots and predicting with the chosen ones."""

import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL import Image

from nuseg.data.histology import UNLABELLED
from nuseg.data.labels.reading import read_labels, write_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.pixels.slides import Picture
from nuseg.data.samples import Sample
from nuseg.inference.detection import number_nuclei
from nuseg.models.model import Model, own_standardiser
from nuseg.networks.standardiser import Standardiser
from nuseg.runs.fold import Fold, mask_of
from nuseg.scoring.selection import select
from nuseg.specs.layout import RunFolder
from nuseg.specs.runs import Readout, Run
from nuseg.support.atomic import atomic_path, write_text
from nuseg.training.trained import Trained

ILLUSTRATED_IMAGES = 4
ILLUSTRATED_SIDE = 512
# Each snapshot is judged on the middles of a few images, or that would cost as much as training.
SELECTING_IMAGES = 10
SELECTING_SIDE = 512


class Evaluation:
    """Validation and test masks are read here only, when the weights can no longer change."""

    def __init__(self, run: Run, folds: dict[str, Fold], trained: Trained) -> None:
        self.run = run
        self.folds = folds
        self.trained = trained
        self.method = trained.trainer.method
        self.standardisers = {name: self._standardiser(name) for name in folds}

    def model(self, dataset: str, step: int) -> Model:
        return replace(self.trained.model(step), standardise=self.standardisers[dataset])

    def write_predictions(self, folder: RunFolder) -> None:
        """The target's validation images by the final weights, and the test fold by each rule's."""
        last = self.run.training.recipe.steps
        for readout in self.run.readouts:
            samples = self.folds[readout.dataset].validation
            self._predict(readout, last, samples, folder.validation_predictions(readout))
        if self.run.trial:
            return
        iou = {name: self._validate(name) for name in self.folds}
        lines = [f"{step},{name},{iou[name][step]:.6f}\n" for name in iou for step in iou[name]]
        write_text(folder.validation, "".join(["step,dataset,iou\n", *lines]))

        for readout in self.run.readouts:
            written: dict[int, Path] = {}
            for selection, step in select(iou[self.run.source], iou[readout.dataset]).items():
                out = folder.predictions(readout, selection)
                if step in written:
                    with atomic_path(out) as draft:
                        shutil.copytree(written[step], draft)
                else:
                    self._predict(readout, step, self.folds[readout.dataset].test, out)
                    written[step] = out

    def write_illustrations(self, folder: RunFolder) -> None:
        standardise = self.method.standardise_source
        for sample in self.folds[self.run.source].validation[:ILLUSTRATED_IMAGES]:
            corner = read_image(sample.image)[:ILLUSTRATED_SIDE, :ILLUSTRATED_SIDE]
            rgb = torch.tensor(corner, device=standardise.mean.device).permute(2, 0, 1)[None] / 255
            with torch.no_grad():
                pictures = self.method.illustrate(standardise(rgb))
            for kind, picture in pictures.items():
                pixels = (picture[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0)
                _write_png(folder.illustrations / kind / f"{sample.name}.png", pixels.cpu().numpy())

    def _standardiser(self, dataset: str) -> Standardiser:
        if dataset == self.run.target:
            return self.method.standardise_target
        if dataset == self.run.source or self.run.training.recipe.standardise != "own":
            return self.method.standardise_source
        images = (read_image(sample.image) for sample in self.folds[dataset].train)
        return own_standardiser(images, self.method.standardise_source.mean.device)

    def _validate(self, dataset: str) -> dict[int, float]:
        """Each snapshot's mean IoU on some of the data set's validation images."""
        fold = self.folds[dataset]
        chosen = fold.split.validation[:SELECTING_IMAGES]
        pairs = [_middle(sample) for sample in fold.validation if sample.name in chosen]
        iou = {}
        for step in self.trained.outcome.snapshots:
            model = replace(self.model(dataset, step), refine=False)
            iou[step] = fmean(_iou(number_nuclei(model, image), truth) for image, truth in pairs)
        return iou

    def _predict(self, readout: Readout, step: int, samples: list[Sample], out: Path) -> None:
        model = replace(self.model(readout.dataset, step), refine=readout.refine)
        for sample in samples:
            write_labels(out / f"{sample.name}.tif", number_nuclei(model, _picture(sample)))


def _picture(sample: Sample) -> Picture:
    return Picture(read_image(sample.image), sample.mpp, str(sample.image))


def _middle(sample: Sample) -> tuple[Picture, np.ndarray]:
    """Of the image and its mask, at most `SELECTING_SIDE` pixels each way."""
    image, truth = read_image(sample.image), read_labels(mask_of(sample))
    starts = (max(0, side - SELECTING_SIDE) // 2 for side in truth.shape)
    window = tuple(slice(start, start + SELECTING_SIDE) for start in starts)
    return Picture(image[window].copy(), sample.mpp, str(sample.image)), truth[window]


def _iou(found: np.ndarray, truth: np.ndarray) -> float:
    """Not imported from `scoring.metrics`, so that editing a metric retrains nothing."""
    found, truth = (found > 0) & (truth != UNLABELLED), truth > 0
    union = np.count_nonzero(found | truth)
    return np.count_nonzero(found & truth) / union if union else 1.0


def _write_png(path: Path, pixels: np.ndarray) -> None:
    with atomic_path(path) as draft:
        Image.fromarray(pixels).save(draft, compress_level=1)
