"""The files that `predict` is asked for, each with its pixel size if one was given."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from nuseg.data.pixels.images import find_files, find_images
from nuseg.data.pixels.slides import require_believable
from nuseg.data.samples import Sample
from nuseg.data.sets.folders import IMAGE_FOLDERS, survey_file, survey_folder
from nuseg.data.sets.pairing import group_by_stem, stem_key
from nuseg.data.sets.survey import refuse
from nuseg.errors import NusegError
from nuseg.inference.destination import require_apart
from nuseg.inference.outputs import SUFFIXES


def find_inputs(paths: Sequence[Path], out: Path, mpp: float | None = None) -> list[Sample]:
    """Each image and slide in `paths`, once. With `mpp` given, faults in samples.csv do not matter.

    A file named alone still obeys its folder's sheet, so one job per file equals one for them all.
    """
    if mpp is not None:
        require_believable(mpp)
    if not paths:
        raise NusegError("There is nothing to predict. Give an image, a slide or a folder of them.")

    @cache
    def in_sheet(folder: Path) -> dict[Path, Sample]:
        root = _root(folder)
        if not folder.is_dir() or not find_files(root, {".csv", ".tsv", ".txt"}):
            return {}
        return {sample.image: sample for sample in _in_folder(root, needs_sheet=not mpp)}

    found: dict[Path, Sample] = {}
    for path in (path.expanduser() for path in paths):
        if path.is_dir():
            samples = _in_folder(path, needs_sheet=not mpp)
        elif path.suffix or path.exists():
            samples = list(survey_file(path).dataset.samples)
        else:
            raise NusegError(f"{path} does not exist. Check the path.")
        for sample in samples:
            image = sample.image.absolute()
            listed = in_sheet(image.parent).get(image, sample)
            found.setdefault(image, replace(sample, mpp=listed.mpp))

    require_apart(out, list(SUFFIXES), list(found))
    return list(found.values())


def _root(folder: Path) -> Path:
    """Where the sheet of the images in `folder` would be."""
    return folder.parent if folder.name.lower() in IMAGE_FOLDERS else folder


def _in_folder(folder: Path, needs_sheet: bool) -> list[Sample]:
    survey = survey_folder(folder)
    # Faults in masks do not matter here, but one in the sheet may hide a pixel size.
    sheet = str(folder / "samples.").lower()
    faults = [problem for problem in survey.problems if problem.lower().startswith(sheet)]
    refuse(survey.dataset.name, faults if needs_sheet else [])

    # A survey keeps one of the files that share a stem, and none may go unmentioned.
    samples = survey.dataset.samples
    folders = sorted({sample.image.parent for sample in samples})
    namesakes = group_by_stem(image for parent in folders for image in find_images(parent))
    return [
        replace(sample, name=image.stem, image=image)
        for sample in samples
        for image in namesakes.get(stem_key(sample.image), [sample.image])
    ]
