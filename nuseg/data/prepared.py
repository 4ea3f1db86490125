"""The benchmark's own copy of a data set: checked, at one pixel size, and quick to decode.

Every training job imports this module, so whatever only `prepare` needs is imported there.
"""

import csv
import hashlib
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import tifffile

from nuseg.atomic import atomic_path
from nuseg.data.histology import USUAL_MPP
from nuseg.data.images import is_slide, read_image, rescale
from nuseg.data.labels import read_labels, write_labels
from nuseg.data.masks import renumber
from nuseg.data.ownership import MARKER, mark_as_ours, require_ours
from nuseg.data.samples import DataSet, Sample
from nuseg.data.survey import Survey, refuse
from nuseg.errors import NusegError
from nuseg.phrases import some
from nuseg.spreadsheet import as_text

MPP_TOLERANCE = 0.15
FORMAT = 1
INDEX = "dataset.json"
_SURROGATE = re.compile("[\ud800-\udfff]")


def prepare(source: str, out: Path, name: str, mpp: float | None = None) -> None:
    """Check `source` and write it to `out`. `mpp` overrides the pixel size of all its images."""
    from nuseg.data.inspection import inspect
    from nuseg.data.sources import survey, with_pixel_size

    out = Path(out).resolve()
    require_ours(out, "Move them, or choose a new or empty folder.")
    found = survey(source)
    dataset = replace(with_pixel_size(found.dataset, mpp), name=name)
    if any(sample.image.resolve().is_relative_to(out) for sample in dataset.samples):
        raise NusegError(f"{out} holds the images that are to be prepared. Choose another folder.")
    refuse(name, [*found.problems, *_unfit_for_benchmark(dataset), *inspect(dataset).problems])

    with atomic_path(out) as draft:
        _write(dataset, draft)
        if out.exists():
            # Moved aside first, so that an interruption never leaves half a set under this name.
            shutil.rmtree(out.rename(draft.with_name(f"{draft.name}-old")))


def open_prepared(folder: Path) -> DataSet:
    folder = Path(folder)
    index = read_index(folder)
    samples = (
        Sample(
            entry["name"],
            folder / "images" / f"{entry['name']}.tif",
            folder / "masks" / f"{entry['name']}.tif",
            entry["patient"],
            entry["split"],
            entry["mpp"],
        )
        for entry in index["images"]
    )
    return DataSet(index["name"], tuple(samples), index["licence"], index["generated"])


def describe_prepared(folder: Path, found: Survey) -> Survey:
    """A prepared folder is an ordinary one, whose index adds a name and a licence."""
    if not ((folder / MARKER).exists() and (folder / INDEX).exists()):
        return found
    return replace(found, dataset=replace(open_prepared(folder), samples=found.dataset.samples))


def read_index(folder: Path) -> dict[str, Any]:
    remedy = f"Write it again with `nuseg fetch SOURCE --out {folder}`."
    try:
        index = json.loads((folder / INDEX).read_bytes())
    except (OSError, ValueError) as error:
        raise NusegError(f"{folder / INDEX} is missing or damaged. {remedy}") from error
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise NusegError(f"{folder / INDEX} is not in this version's format. {remedy}")
    return index


def _unfit_for_benchmark(dataset: DataSet) -> list[str]:
    problems = []
    if slides := [str(sample.image) for sample in dataset.samples if is_slide(sample.image)]:
        problems.append(
            f"The benchmark scores tiles, not whole slides: {some(slides)}. "
            "Export labelled tiles, or use `nuseg train` on the slides."
        )
    if unlabelled := [str(sample.image) for sample in dataset.samples if not sample.mask]:
        problems.append(
            f"The benchmark needs a mask for every image, and found none for {some(unlabelled)}. "
            "Add them to masks/, or use `nuseg train`, which needs none for the target."
        )
    if garbled := [
        ascii(sample.name) for sample in dataset.samples if _SURROGATE.search(sample.name)
    ]:
        problems.append(f"These file names are not valid Unicode: {some(garbled)}. Rename them.")
    return problems


def _write(dataset: DataSet, folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    checksum = hashlib.sha256()
    entries = []
    for sample in dataset.samples:
        assert sample.mask is not None
        image = read_image(sample.image)
        labels = read_labels(sample.mask, image.shape)
        mpp = sample.mpp
        if mpp and abs(mpp / USUAL_MPP - 1) > MPP_TOLERANCE:
            image = rescale(image, mpp / USUAL_MPP)
            labels = renumber(rescale(labels, mpp / USUAL_MPP, labels=True))
            mpp = USUAL_MPP
        tifffile.imwrite(
            folder / "images" / f"{sample.name}.tif", image, photometric="rgb", metadata=None
        )
        write_labels(folder / "masks" / f"{sample.name}.tif", labels)
        identity = {
            "name": sample.name,
            "patient": sample.patient,
            "split": sample.split,
            "size": [image.shape[1], image.shape[0]],
        }
        for content in (json.dumps(identity).encode(), image.data, labels.astype("<i4").tobytes()):
            checksum.update(content)
        entries.append({**identity, "mpp": mpp, "nuclei": int(labels.max())})

    _write_sheet(entries, folder / "samples.csv")
    index = {
        "format": FORMAT,
        "name": dataset.name,
        "licence": dataset.licence,
        "generated": dataset.generated,
        "mpp": USUAL_MPP if all(sample.mpp for sample in dataset.samples) else None,
        "patients_known": all(sample.patient for sample in dataset.samples),
        "checksum": checksum.hexdigest(),
        "images": entries,
    }
    (folder / INDEX).write_text(json.dumps(index, indent=1) + "\n")
    mark_as_ours(folder)


def _write_sheet(entries: list[dict[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["image", "mask", "patient", "split", "mpp"])
        for entry in entries:
            files = [f"{kind}/{entry['name']}.tif" for kind in ("images", "masks")]
            sheet.writerow([*files, as_text(entry["patient"] or ""), entry["split"], entry["mpp"]])
