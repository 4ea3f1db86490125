"""A page of a data set's images with their outlines, on which a wrong mask is seen at once."""

from pathlib import Path

import numpy as np

from nuseg.data.checks.inspection import Facts
from nuseg.data.labels.drawings import Labels
from nuseg.data.pixels.slides import Raster
from nuseg.data.samples import DataSet, Sample, evenly_spread
from nuseg.errors import NusegError
from nuseg.support.atomic import write_text
from nuseg.support.pages import data_uri, render_page

MAX_PICTURES = 120
SIDE = 384
_OUTLINE = (0, 255, 70)
_LARGEST_CROPPED = 2048
# What the page of every version has near its start.
_MARKS = (b"<title>Check of ", b".grid img { width: 100%; }")
_TEMPLATE = Path(__file__).with_name("check.html")


class ContactSheet:
    """Collects pictures of samples spread evenly over the set, as they are read."""

    def __init__(self, dataset: DataSet) -> None:
        self._chosen = {sample.name for sample in evenly_spread(dataset.samples, MAX_PICTURES)}
        self._pictures: dict[str, str] = {}

    def add(self, sample: Sample, raster: Raster, labels: Labels | None) -> None:
        if sample.name in self._chosen:
            self._pictures[sample.name] = data_uri(picture_of(raster, labels), quality=82)

    def write(self, path: Path, facts: list[Facts], **context: object) -> None:
        page = render_page(_TEMPLATE, facts=facts, pictures=self._pictures, side=SIDE, **context)
        # A file name need not be valid Unicode.
        write_text(path, page.encode(errors="replace").decode())


def require_replaceable(page: Path) -> None:
    """Refuse to write over anything but an earlier contact sheet."""
    if page.is_dir():
        raise NusegError(f"{page} is a folder. Give --out another name.")
    if page.exists() and page.stat().st_size:
        with page.open("rb") as file:
            start = file.read(20_000)
        if not all(mark in start for mark in _MARKS):
            raise NusegError(
                f"{page} exists, and nuseg check did not write it. Give another --out."
            )


def picture_of(raster: Raster, labels: Labels | None) -> np.ndarray:
    """A part at full resolution, since shrinking it would hide a shifted mask.

    It lies in the middle of what is labelled. An unlabelled slide is shown whole.
    """
    boxes = labels.labelled_boxes() if labels else np.empty((0, 4))
    if not len(boxes) and max(raster.size) > _LARGEST_CROPPED:
        return raster.thumbnail(SIDE)
    middle = boxes[0].reshape(2, 2).mean(axis=0) if len(boxes) else np.divide(raster.size, 2)
    sides = np.minimum(SIDE, raster.size)
    left, top = (middle - sides / 2).clip(0, raster.size - sides).astype(int).tolist()
    box = left, top, left + int(sides[0]), top + int(sides[1])
    picture = raster.region(box).copy()
    if labels:
        from skimage.segmentation import find_boundaries

        ids = labels.draw(box)
        picture[ids < 0] //= 2
        picture[find_boundaries(ids.clip(0), mode="inner")] = _OUTLINE
    return picture
