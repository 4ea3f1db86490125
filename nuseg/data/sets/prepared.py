"""The benchmark's own copy of a data set: checked, at one pixel size, and quick to decode."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from nuseg.data.samples import DataSet, Sample
from nuseg.data.sets.ownership import MARKER
from nuseg.data.sets.survey import Survey
from nuseg.errors import NusegError

FORMAT = 1
INDEX = "dataset.json"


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
