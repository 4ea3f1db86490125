"""Reading every file of a data set, to find what would go wrong in training."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from nuseg.data.histology import USUAL_MPP
from nuseg.data.labels.annotations import read_outlines
from nuseg.data.labels.reading import is_outline_file, read_mask
from nuseg.data.pixels.images import is_slide, read_image
from nuseg.data.pixels.slides import open_slide
from nuseg.data.samples import DataSet, Sample
from nuseg.errors import NusegError
from nuseg.support.phrases import counted, some

# Typical equivalent diameters in H&E, from lymphocytes to tumour cells, with room to spare.
USUAL_NUCLEUS_MICRONS = (3.0, 14.0)
_LARGEST_NUCLEUS_PIXELS = 5_000
_WIDEST_NUCLEUS_MICRONS = 60
_SLIDE_THUMBNAIL = 384
_BLANK_SPREAD = 12

Viewer = Callable[[Sample, np.ndarray, np.ndarray | None], None]
Result = TypeVar("Result")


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
    lacks_region: bool = False
    digest: bytes | None = None
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Inspection:
    facts: list[Facts]
    problems: list[str]
    notes: list[str]


def inspect(dataset: DataSet, viewer: Viewer | None = None) -> Inspection:
    """Holds one sample at a time. `viewer` sees its pixels and ids, or a slide's thumbnail."""
    facts = []
    for sample in dataset.samples:
        found = Facts(sample, is_slide(sample.image), sample.mpp)
        pixels, labels = _read_slide(found) if found.is_slide else _read_tile(found)
        if viewer and pixels is not None:
            viewer(sample, pixels, labels)
        facts.append(found)
    problems = [problem for found in facts for problem in found.problems]
    labelled = [found for found in facts if found.nuclei is not None and not found.is_blank]
    if labelled and not any(found.nuclei for found in labelled):
        problems.append(
            f"No mask holds a nucleus: {some([str(found.sample.mask) for found in labelled], 3)}. "
            "Export the masks again, or remove them to use the images unlabelled."
        )
    return Inspection(facts, problems, _notes(facts))


def typical_diameter(facts: list[Facts], microns: bool) -> float | None:
    """The median over images of their median nucleus."""
    sizes = [
        found.diameter * (found.mpp if microns and found.mpp else 1)
        for found in facts
        if found.diameter and (found.mpp or not microns)
    ]
    return float(np.median(sizes)) if sizes else None


def _attempt(facts: Facts, read: Callable[[], Result]) -> Result | None:
    try:
        return read()
    except NusegError as error:
        facts.problems.append(str(error))
        return None


def _read_tile(facts: Facts) -> tuple[np.ndarray | None, np.ndarray | None]:
    mask = facts.sample.mask
    image = _attempt(facts, lambda: read_image(facts.sample.image))
    if image is not None:
        facts.size = (image.shape[1], image.shape[0])
        facts.is_blank = bool(np.ptp(image[..., 1]) < _BLANK_SPREAD)
        facts.digest = None if facts.is_blank else hashlib.sha256(image.data).digest()
    shape = None if image is None else image.shape
    read = _attempt(facts, lambda: read_mask(mask, shape)) if mask else None
    if read is None:
        return image, None
    labels, has_instances = read
    facts.is_binary = not has_instances and bool(labels.any())
    areas = np.bincount(labels.ravel())[1:]
    _measure(facts, areas)
    if not facts.problems and areas.max(initial=0) > max(labels.size / 2, _LARGEST_NUCLEUS_PIXELS):
        facts.problems.append(
            f"{mask} has one object that covers {areas.max() / labels.size:.0%} of the image, so "
            "it is inverted or marks a region. Save nuclei alone, on a background of 0."
        )
    return image, labels


def _read_slide(facts: Facts) -> tuple[np.ndarray | None, None]:
    def thumbnail() -> np.ndarray:
        with open_slide(facts.sample.image, facts.sample.mpp) as slide:
            facts.size, facts.mpp = slide.size, slide.mpp
            return slide.thumbnail(_SLIDE_THUMBNAIL)

    pixels = _attempt(facts, thumbnail)
    mask = facts.sample.mask
    if mask and not is_outline_file(mask):
        facts.problems.append(
            f"{mask} is a mask image, but {facts.sample.image.name} is a whole slide. "
            "Give a slide's nuclei as QuPath GeoJSON or Aperio XML."
        )
    elif mask and (outlines := _attempt(facts, lambda: read_outlines(mask))):
        import shapely

        facts.lacks_region = bool(outlines.nuclei and not outlines.regions)
        _measure(facts, shapely.area([shapely.Polygon(rings[0]) for rings in outlines.nuclei]))
    return pixels, None


def _measure(facts: Facts, areas: np.ndarray) -> None:
    facts.nuclei = len(areas)
    facts.diameter = float(2 * np.sqrt(np.median(areas) / np.pi)) if len(areas) else None
    mask = facts.sample.mask
    widest = 2 * np.sqrt(areas.max(initial=0) / np.pi) * (facts.mpp or USUAL_MPP)
    if mask and is_outline_file(mask) and widest > _WIDEST_NUCLEUS_MICRONS:
        facts.problems.append(
            f"{mask} has a shape about {widest:.0f} µm across with no nuclei outlined inside it. "
            "That is too large for a nucleus: outline those in it, or remove it."
        )


def _notes(facts: list[Facts]) -> list[str]:
    some_labelled = any(found.sample.mask for found in facts)
    observations: dict[str, Callable[[Facts], object]] = {
        "without a mask": lambda f: some_labelled and not f.sample.mask,
        "with no nucleus in the mask": lambda f: f.nuclei == 0,
        "whose outlines have no region around them, so all tissue among them counts as labelled": (
            lambda f: f.lacks_region
        ),
        "with nothing but glass": lambda f: f.is_blank,
        "with a binary mask, in which touching nuclei count as one": lambda f: f.is_binary,
        "with no pixel size, to be used at the model's scale unless samples.csv gives an mpp": (
            lambda f: f.size and not f.mpp
        ),
    }
    notes = []
    for text, applies in observations.items():
        if names := [found.sample.image.name for found in facts if applies(found)]:
            notes.append(f"{counted(len(names), 'image')} {text}: {some(names, 5)}.")

    microns = typical_diameter(facts, microns=True)
    if microns and not USUAL_NUCLEUS_MICRONS[0] <= microns <= USUAL_NUCLEUS_MICRONS[1]:
        notes.append(f"Nuclei of {microns:.1f} µm are unusual. Check the pixel size and the masks.")

    copies: dict[bytes, list[str]] = {}
    roles: dict[str, set[str]] = {}
    for found in facts:
        if found.digest:
            copies.setdefault(found.digest, []).append(found.sample.image.name)
        if found.sample.patient and found.sample.split:
            roles.setdefault(found.sample.patient, set()).add(found.sample.split)
    if same := [" = ".join(names) for names in copies.values() if len(names) > 1]:
        notes.append(f"Identical images, which flatter scores if split apart: {some(same, 5)}.")
    if shared := [patient for patient, held in roles.items() if len(held) > 1]:
        notes.append(
            f"The sheet puts patients in two splits, which flatters scores: {some(shared)}."
        )
    return notes
