"""A run that an outside program makes: the files that it is handed, and the masks it returns."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from itertools import product
from pathlib import Path

from PIL import Image

from nuseg.data.labels.reading import find_masks, read_mask, write_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.samples import Sample
from nuseg.data.sets.pairing import pair
from nuseg.data.sets.survey import refuse
from nuseg.runs.fold import Fold, mask_of
from nuseg.specs.layout import Layout
from nuseg.specs.runs import SELECTIONS, Run
from nuseg.support.atomic import atomic_path


def hand_over(run: Run, layout: Layout, task: Path) -> None:
    """Copy into `task` all that an unsupervised method may see, which is no mask of the target."""
    source, target = Fold(layout, run, run.source), Fold(layout, run, run.target)
    with atomic_path(task) as draft:
        for name, samples in (("source", source.train), ("source_validation", source.validation)):
            _copy((sample.image for sample in samples), draft / name / "images")
            _copy(map(mask_of, samples), draft / name / "masks")
        _copy((sample.image for sample in target.train), draft / "target" / "images")
        _copy(
            (sample.image for sample in target.test + target.validation), draft / "test" / "images"
        )
        facts = {"source": run.source, "target": run.target, "seed": run.training.seed}
        facts |= {"source_mpp": source.facts["mpp"], "target_mpp": target.facts["mpp"]}
        (draft / "task.json").write_text(json.dumps(facts, indent=2) + "\n")


def collect(run: Run, layout: Layout, masks: Path) -> None:
    """Check the program's masks and file them as the run's predictions.

    It offers one model, so every selection rule gets the same masks.
    """
    folds = {name: Fold(layout, run, name) for name in run.datasets}
    target = folds[run.target]
    asked = target.test + target.validation
    pairing = pair([sample.image for sample in asked], find_masks(masks))
    missing = [
        f"{masks} holds no mask for the test image {sample.name}. Write one, even if it is empty."
        for sample in asked
        if sample.image not in pairing.masks
    ]
    refuse(run.name, pairing.problems + missing)

    folder = layout.run(run)
    with atomic_path(folder.trained) as draft:
        for samples, places in (
            (target.test, [folder.predictions(r, s) for r, s in product(run.readouts, SELECTIONS)]),
            (target.validation, list(map(folder.validation_predictions, run.readouts))),
        ):
            first, *others = (draft / place.relative_to(folder.trained) for place in places)
            first.mkdir(parents=True)
            for sample in samples:
                _file(pairing.masks[sample.image], sample, first / f"{sample.name}.tif")
            for other in others:
                shutil.copytree(first, other)
        checksums = {name: fold.facts["checksum"] for name, fold in folds.items()}
        record = {"outside": True, "run": asdict(run), "data": checksums}
        (draft / folder.provenance.name).write_text(json.dumps(record, indent=2) + "\n")


def _copy(files: Iterable[Path], folder: Path) -> None:
    # Not links: a program that writes to its input must not reach the benchmark's data.
    folder.mkdir(parents=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)


def _file(mask: Path, sample: Sample, out: Path) -> None:
    """A binary mask stays one, so that scoring splits it into nuclei."""
    labels, has_instances = read_mask(mask, read_image(sample.image).shape)
    if has_instances:
        write_labels(out, labels)
    else:
        Image.fromarray(labels > 0).save(out)
