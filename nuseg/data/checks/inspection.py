"""Reading every file of a data set, to find what would go wrong in training."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

import numpy as np

from nuseg.data.labels.coverage import unmarked_share
from nuseg.data.labels.drawings import Labels, Outlined, Painted, diameter_of
from nuseg.data.labels.reading import labels_of, open_labels
from nuseg.data.pixels.appearance import Appearance, appearance_of
from nuseg.data.pixels.images import is_slide
from nuseg.data.pixels.slides import Raster
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import DataSet, Sample, evenly_spread
from nuseg.errors import NusegError
from nuseg.support.phrases import counted, some

# Typical equivalent diameters in H&E, from lymphocytes to tumour cells, with room to spare.
USUAL_NUCLEUS_MICRONS = (3.0, 14.0)
_SMALLEST_SIDE = 16
# So many of a set's masks are held against their images, and may miss this share of the nuclei.
_JUDGED, _MOST_UNMARKED_IN_MASKS = 15, 0.85
_SLIDE_THUMBNAIL = 384
_BLANK_SPREAD = 12

Viewer = Callable[[Sample, Raster, Labels | None], None]


@dataclass
class Facts:
    """What one sample holds. `size` is (width, height), and None if it could not be read."""

    sample: Sample
    is_slide: bool
    mpp: float | None
    size: tuple[int, int] | None = None
    nuclei: int | None = None
    diameter: float | None = None  # The median, in pixels, of circles of the nuclei's areas.
    is_binary: bool = False
    is_blank: bool = False
    appearance: Appearance | None = None
    labelled_pixels: float = 0
    regions: int = 0
    stray: int = 0  # Outlines that lie outside the finished regions, or in ignored ones.
    has_only_outlines: bool = False
    unmarked: float | None = None
    digest: bytes | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        return str(PurePosixPath(self.sample.case, self.sample.image.name))


@dataclass(frozen=True)
class Inspection:
    facts: list[Facts]
    problems: list[str]
    notes: list[str]


def inspect(dataset: DataSet, viewer: Viewer | None = None) -> Inspection:
    """Holds one sample at a time. `viewer` sees its pixels and its labels."""
    facts = []
    judged = set(evenly_spread([sample for sample in dataset.samples if sample.mask], _JUDGED))
    for sample in dataset.samples:
        found = Facts(sample, is_slide(sample.image), sample.mpp)
        _attempt(found, partial(_read, found, viewer, sample in judged))
        if sample.mask and not found.size:
            _attempt(found, partial(open_labels, sample.mask, kind=sample.mask_kind))
        facts.append(found)
    problems = [problem for found in facts for problem in found.problems]
    return Inspection(facts, problems + _set_problems(facts), _notes(facts))


def typical_diameter(facts: list[Facts], microns: bool) -> float | None:
    """The median over images of their median nucleus."""
    sizes = [
        found.diameter * (found.mpp if microns and found.mpp else 1)
        for found in facts
        if found.diameter and (found.mpp or not microns)
    ]
    return float(np.median(sizes)) if sizes else None


def _attempt[Result](facts: Facts, read: Callable[[], Result]) -> Result | None:
    try:
        return read()
    except NusegError as error:
        facts.problems.append(str(error))
        return None


def _read(facts: Facts, viewer: Viewer | None, judge_mask: bool) -> None:
    sample = facts.sample
    with open_raster(sample.image, sample.mpp) as raster:
        facts.size, facts.mpp = raster.size, raster.mpp
        facts.appearance = appearance_of(raster)
        pixels = raster.thumbnail(_SLIDE_THUMBNAIL if facts.is_slide else max(raster.size))
        facts.is_blank = bool(np.ptp(pixels, axis=(0, 1)).max() < _BLANK_SPREAD)
        if not facts.is_blank and not facts.is_slide:
            facts.digest = hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
        labels = _attempt(facts, lambda: labels_of(sample, raster)) if sample.mask else None
        if labels:
            _measure(facts, labels)
        if judge_mask and isinstance(labels, Painted) and not sample.mask_kind:
            facts.unmarked = unmarked_share(labels, raster)
        if viewer:
            viewer(sample, raster, labels)


def _measure(facts: Facts, labels: Labels) -> None:
    areas = labels.nucleus_areas()
    facts.nuclei, facts.diameter = len(areas), diameter_of(areas) or None
    facts.is_binary = not labels.has_instances and bool(len(areas))
    facts.labelled_pixels = labels.labelled_area()
    if isinstance(labels, Outlined):
        facts.regions, facts.stray = len(labels.regions or ()), len(labels.stray)
        facts.has_only_outlines = labels.regions == [] and bool(labels.nuclei)


def _set_problems(facts: list[Facts]) -> list[str]:
    problems = []
    read = [found for found in facts if found.size]
    if read and all(found.is_blank or min(found.size or ()) < _SMALLEST_SIDE for found in read):
        problems.append(
            f"Every image is of one flat colour, or under {_SMALLEST_SIDE} pixels a side: "
            f"{some([str(found.sample.image) for found in read], 3)}. Give images of tissue."
        )
    labelled = [found for found in facts if found.nuclei is not None and not found.is_blank]
    if labelled and not any(found.nuclei for found in labelled):
        problems.append(
            f"No mask holds a nucleus: {some([str(found.sample.mask) for found in labelled], 3)}. "
            "Export the masks again, or remove them to use the images unlabelled."
        )
    # One image may be full of dark specks that are no nuclei, so the set is judged as a whole.
    shares = {str(f.sample.mask): f.unmarked for f in facts if f.unmarked is not None}
    if shares and (share := np.median(list(shares.values()))) > _MOST_UNMARKED_IN_MASKS:
        problems.append(
            f"About {share:.0%} of the nuclei seem to be unmarked in {some(list(shares), 3)}, and "
            "would be learnt as background. Say in a mask_kind column of samples.csv whether the "
            "masks are 'partial' or 'complete'."
        )
    return problems


def _notes(facts: list[Facts]) -> list[str]:
    some_labelled = any(found.sample.mask for found in facts)
    observations: dict[str, Callable[[Facts], object]] = {
        "without a mask": lambda f: some_labelled and not f.sample.mask,
        "with no nucleus in the mask": lambda f: f.nuclei == 0 and f.labelled_pixels,
        "with nothing labelled, having neither outlines nor a Region*": (
            lambda f: f.nuclei == 0 and not f.labelled_pixels
        ),
        "in which only the outlined nuclei count as labelled, since others seem to be unmarked "
        "and no Region* says where all are outlined": lambda f: f.has_only_outlines,
        "with outlines that are left out, being in no finished region or in an ignored one": (
            lambda f: f.stray
        ),
        "with nothing but glass": lambda f: f.is_blank,
        "with a binary mask, in which touching nuclei count as one": lambda f: f.is_binary,
        "with no pixel size, which prediction estimates unless samples.csv gives an mpp": (
            lambda f: f.size and not f.mpp
        ),
    }
    notes = []
    for text, applies in observations.items():
        if names := [found.file_name for found in facts if applies(found)]:
            notes.append(f"{counted(len(names), 'image')} {text}: {some(names, 5)}.")

    for looks in Appearance:
        names = [found.file_name for found in facts if found.appearance == looks]
        if names and looks not in (Appearance.H_AND_E, Appearance.BLANK):
            verb = "looks" if len(names) == 1 else "look"
            notes.append(f"{counted(len(names), 'image')} {verb} like {looks}: {some(names, 5)}.")

    microns = typical_diameter(facts, microns=True)
    if microns and not USUAL_NUCLEUS_MICRONS[0] <= microns <= USUAL_NUCLEUS_MICRONS[1]:
        notes.append(f"Nuclei of {microns:.1f} µm are unusual. Check the pixel size and the masks.")

    copies: dict[bytes, list[str]] = {}
    roles: dict[str, set[str]] = {}
    for found in facts:
        if found.digest:
            copies.setdefault(found.digest, []).append(found.file_name)
        if found.sample.patient and found.sample.split:
            roles.setdefault(found.sample.patient, set()).add(found.sample.split)
    if same := [" = ".join(names) for names in copies.values() if len(names) > 1]:
        notes.append(f"Identical images, which flatter scores if split apart: {some(same, 5)}.")
    if shared := [patient for patient, held in roles.items() if len(held) > 1]:
        notes.append(
            f"The sheet puts patients in two splits, which flatters scores: {some(shared)}."
        )
    return notes
