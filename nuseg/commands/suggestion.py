"""`suggest`: the few fields most worth correcting, as a data set with draft outlines."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tifffile

from nuseg.commands.drafts import draft_of
from nuseg.commands.pixel_sizes import with_pixel_sizes
from nuseg.data.pixels.appearance import appearance_of, require_suitable
from nuseg.data.pixels.slides import Box, Picture
from nuseg.data.pixels.tissue import open_raster, tissue_boxes
from nuseg.data.samples import Sample, evenly_spread
from nuseg.errors import NusegError
from nuseg.inference.detection import number_nuclei
from nuseg.inference.field_choice import Reading, choose_fields, read_field
from nuseg.inference.inputs import find_inputs
from nuseg.inference.segmentation import opened
from nuseg.models.folder import PathLike
from nuseg.models.model import Model
from nuseg.support.atomic import atomic_path
from nuseg.support.progress import Reporter
from nuseg.support.spreadsheet import as_text, csv_text

# At the model's pixel size. Such a field holds one or two hundred nuclei of crowded tissue.
FIELD_SIDE = 512
CANDIDATES, MOST_FIELDS = 120, 100


@dataclass(frozen=True)
class Field:
    """A part of an input. `box` is (left, top, right, bottom) in its full-resolution pixels."""

    sample: Sample
    box: Box


def suggest(
    model: PathLike | Model,
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    count: int = 2,
    mpp: float | None = None,
    *,
    quiet: bool = False,
) -> list[Field]:
    """Write `count` varied fields that `model` is unsure of to the new data set `out`.

    Each has the model's outlines and a region around them, to be corrected in QuPath and then
    learnt by `train(from_model=model, target=out)`. `mpp` overrides every input's pixel size.
    """
    out = Path(out).expanduser().resolve()
    if not 1 <= count <= MOST_FIELDS:
        raise NusegError(f"Cannot suggest {count} fields. Give a --count from 1 to {MOST_FIELDS}.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise NusegError(f"{out} exists, and may hold your corrections. Give --out a new folder.")
    if out == Path.cwd():
        raise NusegError("--out is the working folder. Name a folder in it, such as --out fields.")
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    samples = evenly_spread(find_inputs([Path(path) for path in paths], out, mpp), CANDIDATES)

    with opened(model) as ready:
        samples = (
            [replace(s, mpp=mpp) for s in samples] if mpp else with_pixel_sizes(ready, samples)
        )
        found = list(_candidates(ready, samples, quiet))
        if not found:
            raise NusegError("Found only blank glass. Give images or slides of stained tissue.")
        fields, readings = zip(*found, strict=True)
        chosen = [fields[place] for place in choose_fields(readings, count)]
        with atomic_path(out) as draft:
            _write_data_set(ready, chosen, draft)
    return chosen


def _candidates(
    model: Model, samples: list[Sample], quiet: bool
) -> Iterator[tuple[Field, Reading]]:
    """Fields of tissue, an equal number from each input."""
    share = math.ceil(CANDIDATES / len(samples))
    with Reporter(1, quiet) as progress:
        progress.begin("Looking at fields", len(samples))
        for number, sample in enumerate(samples):
            with open_raster(sample.image, sample.mpp) as raster:
                require_suitable(raster.name, appearance_of(raster), model.appearances)
                side = round(FIELD_SIDE * raster.size[0] / raster.size_at(model.mpp)[0])
                for box in tissue_boxes(raster, None, side, np.random.default_rng(number))[:share]:
                    field = Picture(raster.region(box), raster.mpp)
                    image = field.region((0, 0, *field.size_at(model.mpp)), model.mpp)
                    yield Field(sample, box), read_field(model, image)
            progress.advance(1)


def _write_data_set(model: Model, fields: list[Field], folder: Path) -> None:
    for kind in "images", "masks":
        (folder / kind).mkdir(parents=True)
    rows: list[list[object]] = [["image", "mpp", "cut_from", "left_px", "top_px"]]
    for number, field in enumerate(fields, start=1):
        with open_raster(field.sample.image, field.sample.mpp) as raster:
            picture = Picture(raster.region(field.box), raster.mpp)
        name = f"field{number}"
        tifffile.imwrite(
            folder / "images" / f"{name}.tif",
            picture.pixels,
            photometric="rgb",
            metadata=None,
            resolution=(1e4 / picture.mpp,) * 2 if picture.mpp else None,
            resolutionunit="centimeter" if picture.mpp else None,
        )
        (folder / "masks" / f"{name}.geojson").write_bytes(draft_of(number_nuclei(model, picture)))
        origin = as_text(str(field.sample.image.absolute()))
        rows.append([f"{name}.tif", picture.mpp or "", origin, *field.box[:2]])
    (folder / "samples.csv").write_text(csv_text(rows), "utf-8", "backslashreplace")
