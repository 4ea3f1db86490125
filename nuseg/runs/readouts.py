"""What follows a run's training: validating its snapshots and predicting with the chosen ones."""

import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL import Image

from nuseg.data.histology import UNLABELLED
from nuseg.data.labels.labelled_parts import labelled_parts
from nuseg.data.labels.reading import write_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.pixels.slides import Picture
from nuseg.data.samples import Sample
from nuseg.inference.detection import label_map
from nuseg.inference.tiling import Tiling
from nuseg.models.model import Model, own_standardiser
from nuseg.networks.standardiser import Standardiser
from nuseg.runs.fold import Fold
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
            places = {folder.validation_predictions(readout): last}
            self._predict(readout, self.folds[readout.dataset].validation, places)
        if self.run.trial:
            return
        iou = {name: self._validate(name) for name in self.folds}
        lines = [f"{step},{name},{iou[name][step]:.6f}\n" for name in iou for step in iou[name]]
        write_text(folder.validation, "".join(["step,dataset,iou\n", *lines]))

        for readout in self.run.readouts:
            chosen = select(iou[self.run.source], iou[readout.dataset])
            places = {folder.predictions(readout, rule): step for rule, step in chosen.items()}
            self._predict(readout, self.folds[readout.dataset].test, places)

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
        fold, mpp = self.folds[dataset], self.trained.model().mpp
        chosen = fold.split.validation[:SELECTING_IMAGES]
        pairs = [
            (_middle(image), _middle(truth))
            for sample in fold.validation
            if sample.name in chosen
            for image, truth in labelled_parts(sample, mpp)
        ]
        iou = {}
        for step in self.trained.outcome.snapshots:
            model = replace(self.model(dataset, step), refine=False)
            iou[step] = fmean(_iou(model.maps(image[None])[0, 0], truth) for image, truth in pairs)
        return iou

    def _predict(self, readout: Readout, samples: list[Sample], places: dict[Path, int]) -> None:
        """Fill each folder of `places` with the nuclei that the snapshot of its step finds."""
        last = self.run.training.recipe.steps
        model = replace(self.model(readout.dataset, last), refine=readout.refine)
        # An image is read and surveyed once. Each snapshot is then loaded into the same networks.
        tilings = {sample.name: Tiling(model, _picture(sample)) for sample in samples}
        for step in set(places.values()):
            self.trained.model(step)
            first, *others = (place for place in places if places[place] == step)
            for name, tiling in tilings.items():
                write_labels(first / f"{name}.tif", label_map(tiling))
            for place in others:
                shutil.copytree(first, place)


def _picture(sample: Sample) -> Picture:
    return Picture(read_image(sample.image), sample.mpp, str(sample.image))


def _middle(pixels: np.ndarray) -> np.ndarray:
    """At most `SELECTING_SIDE` pixels each way."""
    top, left = (max(0, side - SELECTING_SIDE) // 2 for side in pixels.shape[:2])
    return pixels[top : top + SELECTING_SIDE, left : left + SELECTING_SIDE].copy()


def _iou(logits: np.ndarray, truth: np.ndarray) -> float:
    """Not imported from `scoring.metrics`, so that editing a metric retrains nothing."""
    found, truth = (logits > 0) & (truth != UNLABELLED), truth > 0
    union = np.count_nonzero(found | truth)
    return np.count_nonzero(found & truth) / union if union else 1.0


def _write_png(path: Path, pixels: np.ndarray) -> None:
    with atomic_path(path) as draft:
        Image.fromarray(pixels).save(draft, compress_level=1)
