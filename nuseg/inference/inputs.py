"""The files that `predict` is asked for, each with its case and any pixel size that was given."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from nuseg.data.labels.masks import looks_like_mask
from nuseg.data.pixels.images import find_images
from nuseg.data.pixels.slides import require_believable
from nuseg.data.samples import Sample
from nuseg.data.sets.folders import survey_file, survey_folder
from nuseg.data.sets.listing import sheet_among
from nuseg.data.sets.pairing import stem_key
from nuseg.data.sets.survey import refuse
from nuseg.data.sets.walking import IMAGE_FOLDERS
from nuseg.errors import NusegError
from nuseg.inference.destination import require_apart, require_hiding_nothing
from nuseg.inference.identity import place_of
from nuseg.support.paths import is_present


@dataclass(frozen=True)
class Inputs:
    """`samples` are to be predicted, and `fellows` are those and all others below the roots.

    `unread` has, for each folder that was given, its files that are no input.
    """

    samples: list[Sample]
    fellows: list[Sample]
    unread: dict[Path, list[Path]]


def find_inputs(paths: Sequence[Path], out: Path, mpp: float | None = None) -> list[Sample]:
    return gather_inputs(paths, out, mpp).samples


def gather_inputs(
    paths: Sequence[Path], out: Path, mpp: float | None = None, roots: Sequence[Path] = ()
) -> Inputs:
    """Each image and slide in `paths`, once. With `mpp` given, faults in samples.csv do not matter.

    A file below one of `roots` is what a search of that folder would make of it, so one job per
    file equals one for them all. Any other file still obeys the sheet of its own folder, or the
    one beside an images/ above it.
    """
    if mpp is not None:
        require_believable(mpp)
    if not paths:
        raise NusegError("There is nothing to predict. Give an image, a slide or a folder of them.")
    paths, roots = ([path.expanduser() for path in given] for given in (paths, roots))
    require_hiding_nothing(out, [*filter(Path.is_dir, paths), *roots])

    @cache
    def search(folder: Path) -> tuple[dict[Path, Sample], list[Path]]:
        return _search(folder, out, needs_sheet=not mpp)

    @cache
    def in_sheet(folder: Path) -> dict[Path, Sample]:
        above = (up.parent for up in (folder, *folder.parents) if up.name.lower() in IMAGE_FOLDERS)
        home = next((up for up in (folder, *above) if sheet_among(up.glob("*"))), None)
        return search(home)[0] if home and folder.is_dir() else {}

    rooted: dict[Path, Sample] = {}
    for root in roots:
        rooted = search(root)[0] | rooted
    found: dict[Path, Sample] = {}
    unread = {}
    for path in paths:
        if path.is_dir():
            samples, unread[path] = search(path)
        elif path.suffix or is_present(path):
            samples = {place_of(path): survey_file(path).dataset.samples[0]}
        else:
            raise NusegError(f"{path} does not exist. Check the path.")
        for place, sample in samples.items():
            # The data set's images/ may be a link, so the path as it was typed counts too.
            for folder in Path(os.path.normpath(sample.image.absolute())).parent, place.parent:
                if place not in rooted and not sample.is_mpp_listed:
                    listed = in_sheet(folder).get(place, sample)
                    sample = replace(sample, mpp=listed.mpp, is_mpp_listed=listed.is_mpp_listed)
            found.setdefault(place, rooted.get(place, sample))

    require_apart(out, list(found.values()))
    for folder, files in unread.items():
        unread[folder] = [file for file in files if place_of(file) not in found]
    return Inputs(list(found.values()), list((rooted | found).values()), unread)


def _search(folder: Path, out: Path, needs_sheet: bool) -> tuple[dict[Path, Sample], list[Path]]:
    """The inputs in `folder`, by their places, and its other files."""
    survey = survey_folder(folder, skip=[out])
    # Faults in masks do not matter here, but one in the sheet may hide a pixel size.
    refuse(survey.dataset.name, survey.sheet_problems if needs_sheet else [])
    samples = list(survey.dataset.samples)

    # A survey keeps one of the files that share a stem, and all of them must fail.
    kept = {(sample.image.parent, stem_key(sample.image)): sample for sample in samples}
    pictures = cache(lambda parent: set(find_images(parent)))
    for file in survey.unread:
        twin = kept.get((file.parent, stem_key(file)))
        if twin and file in pictures(file.parent) and not looks_like_mask(file):
            samples.append(replace(twin, image=file, mask=None))
    # A file beside an image may be tissue that only its name made a mask.
    beside = [s.mask for s in samples if s.mask and s.mask.parent == s.image.parent]
    return {place_of(sample.image): sample for sample in samples}, sorted(survey.unread + beside)
