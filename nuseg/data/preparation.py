"""Checking a labelled data set, and writing the copy that the benchmark trains on."""

import csv
import hashlib
import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from nuseg.data.checks.inspection import Facts, inspect
from nuseg.data.labels.reading import as_array, labels_of, write_labels
from nuseg.data.pixels.slides import SAME_SCALE
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import DataSet
from nuseg.data.sets.opening import survey, with_pixel_size
from nuseg.data.sets.ownership import mark_as_ours, require_ours
from nuseg.data.sets.pairing import fold
from nuseg.data.sets.prepared import FORMAT, INDEX
from nuseg.data.sets.survey import refuse
from nuseg.errors import NusegError
from nuseg.support.atomic import atomic_path
from nuseg.support.phrases import some
from nuseg.support.spreadsheet import as_text

_SURROGATE = re.compile("[\ud800-\udfff]")


def prepare(source: str, out: Path, name: str, mpp: float | None = None) -> None:
    """Check `source` and write it to `out`. `mpp` overrides the pixel size of all its images."""
    out = Path(out).resolve()
    require_ours(out, "Move them, or choose a new or empty folder.")
    found = survey(source)
    dataset = with_pixel_size(found.dataset, mpp)
    # The copy is one flat folder, as outside methods are handed it.
    flat = (replace(sample, name=sample.name.replace("/", "_")) for sample in dataset.samples)
    dataset = replace(dataset, name=name, samples=tuple(sorted(flat, key=lambda s: s.name)))
    if any(sample.image.resolve().is_relative_to(out) for sample in dataset.samples):
        raise NusegError(f"{out} holds the images that are to be prepared. Choose another folder.")
    seen = inspect(dataset)
    refuse(name, [*found.problems, *_unfit_for_benchmark(seen.facts), *seen.problems])

    with atomic_path(out) as draft:
        _write(dataset, draft)
        if out.exists():
            # Moved aside first, so that an interruption never leaves half a set under this name.
            shutil.rmtree(out.rename(draft.with_name(f"{draft.name}-old")))


def _unfit_for_benchmark(facts: list[Facts]) -> list[str]:
    problems = []
    samples = [found.sample for found in facts]
    if slides := [str(found.sample.image) for found in facts if found.is_slide]:
        problems.append(
            f"The benchmark scores tiles, not whole slides: {some(slides)}. "
            "Export labelled tiles, or use `nuseg train` on the slides."
        )
    if unlabelled := [str(sample.image) for sample in samples if not sample.mask]:
        problems.append(
            f"The benchmark needs a mask for every image, and found none for {some(unlabelled)}. "
            "Add them to masks/, or use `nuseg train`, which needs none for the target."
        )
    unfinished = (f for f in facts if f.nuclei is not None and not f.labelled_pixels)
    if masks := [str(found.sample.mask) for found in unfinished]:
        problems.append(
            f"The benchmark needs labels in every image, and {some(masks)} label nothing. Draw a "
            "Region* around each area in which every nucleus is outlined, or remove the images."
        )
    names = Counter(fold(sample.name) for sample in samples)
    if same := [str(sample.image) for sample in samples if names[fold(sample.name)] > 1]:
        problems.append(f"{some(same)} would share a name in one folder. Rename one of each pair.")
    if garbled := [ascii(sample.name) for sample in samples if _SURROGATE.search(sample.name)]:
        problems.append(f"These file names are not valid Unicode: {some(garbled)}. Rename them.")
    return problems


def _write(dataset: DataSet, folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    checksum = hashlib.sha256()
    entries = []
    for sample in dataset.samples:
        assert sample.mask is not None
        with open_raster(sample.image, sample.mpp) as raster:
            image = np.ascontiguousarray(raster.region((0, 0, *raster.size)))
            labels = as_array(labels_of(sample, raster), sample.mask)
        tifffile.imwrite(
            folder / "images" / f"{sample.name}.tif", image, photometric="rgb", metadata=None
        )
        write_labels(folder / "masks" / f"{sample.name}.tif", labels)
        identity = {
            "name": sample.name,
            "patient": sample.patient,
            "split": sample.split,
            "mpp": sample.mpp,
            "size": [image.shape[1], image.shape[0]],
        }
        for content in (json.dumps(identity).encode(), image.data, labels.astype("<i4").tobytes()):
            checksum.update(content)
        entries.append({**identity, "nuclei": int(labels.max(initial=0))})

    _write_sheet(entries, folder / "samples.csv")
    index = {
        "format": FORMAT,
        "name": dataset.name,
        "licence": dataset.licence,
        "generated": dataset.generated,
        "mpp": _shared_pixel_size(dataset),
        "patients_known": all(sample.patient for sample in dataset.samples),
        "checksum": checksum.hexdigest(),
        "images": entries,
    }
    (folder / INDEX).write_text(json.dumps(index, indent=1) + "\n")
    mark_as_ours(folder)


def _shared_pixel_size(dataset: DataSet) -> float | None:
    """Images keep their own pixels, since training and prediction rescale them as they need."""
    sizes = np.array([sample.mpp or np.nan for sample in dataset.samples])
    median = float(np.median(sizes))
    return median if (np.abs(sizes / median - 1) <= SAME_SCALE).all() else None


def _write_sheet(entries: list[dict[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["image", "mask", "patient", "split", "mpp"])
        for entry in entries:
            files = [f"{kind}/{entry['name']}.tif" for kind in ("images", "masks")]
            sheet.writerow([*files, as_text(entry["patient"] or ""), entry["split"], entry["mpp"]])
