"""KIRC (Irshad et al., 2015), from a folder in either of the layouts in which it circulates."""

from pathlib import Path

from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import find_images, list_folder
from nuseg.data.samples import DataSet, Sample
from nuseg.data.sets.pairing import pair
from nuseg.data.sets.survey import Survey
from nuseg.errors import NusegError
from nuseg.support.phrases import counted, some

MPP = 0.25
_PARTS = ("train", "validation", "test")
_RELEASE = "PSB_2015_ImageSize_400"
# Best first. The release's other folders hold the output of a crowd and of a program.
_ANNOTATORS = ("Pathologists_533188", "Experts_524886")


def survey_kirc(root: Path) -> Survey | None:
    """None if the folder is in neither layout."""
    if (root / "train_images").is_dir() and (root / "train_masks").is_dir():
        return _prepared_by_author(root)
    for release in (root, root / _RELEASE):
        if (release / "Original_Images").is_dir():
            return _first_release(release)
    return None


def _prepared_by_author(root: Path) -> Survey:
    """The three parts are pooled, so that KIRC is split and repeated like every other set."""
    samples, problems = [], []
    for part in _PARTS:
        images, masks = (
            find_images(folder) if folder.is_dir() else []
            for folder in (root / f"{part}_images", root / f"{part}_masks")
        )
        pairing = pair(images, masks)
        problems += pairing.problems
        # The part stays in the name, since ids may start again in each.
        samples += [
            Sample(
                f"{part}_{image.stem.removesuffix('_image')}",
                image,
                pairing.masks.get(image),
                mpp=MPP,
            )
            for image in images
        ]
    return Survey(_dataset(samples, root), problems)


def _first_release(release: Path) -> Survey:
    masks: dict[str, list[Path]] = {}
    for annotator in _ANNOTATORS:
        for parent in (release, release.parent):
            if (folder := parent / "Nuclei_Segmentation" / annotator).is_dir():
                for mask in find_images(folder):
                    masks.setdefault(_tile(mask), []).append(mask)
                break

    samples, problems, unlabelled = [], [], []
    seen: dict[str, Path] = {}
    for image in find_images(release / "Original_Images"):
        if (first := seen.setdefault(_tile(image), image)) != image:
            problems.append(f"{first} and {image} are both tile {_tile(image)}. Remove one.")
            continue
        try:
            drawn = (mask for mask in masks.get(_tile(image), []) if read_labels(mask).any())
            if best := next(drawn, None):
                samples.append(Sample(image.stem, image, best, mpp=MPP))
            else:
                unlabelled.append(image.name)
        except NusegError as error:
            problems.append(str(error))
    note = f"Left out, with no mask or an empty one: {counted(len(unlabelled), 'tile')}"
    notes = [f"{note} ({some(unlabelled)})."] if unlabelled else []
    return Survey(_dataset(samples, release), problems, notes)


def _tile(path: Path) -> str:
    return "_".join(path.stem.split("_")[:2])


def _dataset(samples: list[Sample], root: Path) -> DataSet:
    if not samples:
        raise NusegError(
            f"{root} is laid out like KIRC but holds no labelled tile, only "
            f"{some([path.name for path in list_folder(root)])}. Unpack the whole set into it."
        )
    return DataSet(root.resolve().name, tuple(sorted(samples, key=lambda sample: sample.name)))
