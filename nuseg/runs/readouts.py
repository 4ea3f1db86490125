"""What follows a run's training: validating its snapshots and predicting with the chosen ones."""

import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL import Image

from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.inference.masks import whole_masks
from nuseg.methods.base import Method
from nuseg.models.model import Model, load_inference_state, own_standardiser
from nuseg.models.tensor_files import read_tensors
from nuseg.networks.standardiser import Standardiser
from nuseg.runs.fold import Fold, mask_of
from nuseg.scoring.selection import select
from nuseg.specs.layout import RunFolder
from nuseg.specs.runs import Readout, Run
from nuseg.support.atomic import atomic_path, write_text

ILLUSTRATED_IMAGES = 4
ILLUSTRATED_SIDE = 512


class Evaluation:
    """Validation and test masks are read here only, when the weights can no longer change."""

    def __init__(
        self, run: Run, folds: dict[str, Fold], method: Method, snapshots: dict[int, Path]
    ) -> None:
        self.run = run
        self.folds = folds
        self.method = method.eval()
        self.snapshots = snapshots
        self.standardisers = {name: self._standardiser(name) for name in folds}

    def model(self, dataset: str, step: int) -> Model:
        load_inference_state(self.method, read_tensors(self.snapshots[step]))
        mpp = self.folds[dataset].facts["mpp"]
        return Model(self.method, self.standardisers[dataset], self.run.training.method, mpp)

    def write_predictions(self, folder: RunFolder) -> None:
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
                    self._predict(readout, step, out)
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
        """Each snapshot's mean IoU on the data set's validation images."""
        pairs = [
            (read_image(sample.image), read_labels(mask_of(sample)) > 0)
            for sample in self.folds[dataset].validation
        ]
        iou = {}
        for step in self.snapshots:
            model = replace(self.model(dataset, step), refine=False)
            iou[step] = fmean(_iou(whole_masks(model, image)[0], truth) for image, truth in pairs)
        return iou

    def _predict(self, readout: Readout, step: int, out: Path) -> None:
        model = replace(self.model(readout.dataset, step), refine=readout.refine)
        for sample in self.folds[readout.dataset].test:
            masks = whole_masks(model, read_image(sample.image))
            for mask, place in zip(masks, (out, out / "cores"), strict=False):
                _write_png(place / f"{sample.name}.png", mask)


def _iou(found: np.ndarray, truth: np.ndarray) -> float:
    """Not imported from `scoring.metrics`, so that editing a metric retrains nothing."""
    union = np.count_nonzero(found | truth)
    return np.count_nonzero(found & truth) / union if union else 1.0


def _write_png(path: Path, pixels: np.ndarray) -> None:
    with atomic_path(path) as draft:
        Image.fromarray(pixels).save(draft, compress_level=1)
