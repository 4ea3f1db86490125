"""A page of a data set's images with their outlines, on which a wrong mask is seen at once."""

from pathlib import Path

import numpy as np

from nuseg.data.checks.inspection import Facts
from nuseg.data.samples import DataSet, Sample, evenly_spread
from nuseg.support.atomic import write_text
from nuseg.support.pages import data_uri, render_page

MAX_PICTURES = 120
SIDE = 384
_OUTLINE = (0, 255, 70)
_TEMPLATE = Path(__file__).with_name("check.html")


class ContactSheet:
    """Collects pictures of samples spread evenly over the set, as they are read."""

    def __init__(self, dataset: DataSet) -> None:
        self._chosen = {sample.name for sample in evenly_spread(dataset.samples, MAX_PICTURES)}
        self._pictures: dict[str, str] = {}

    def add(self, sample: Sample, pixels: np.ndarray, labels: np.ndarray | None) -> None:
        if sample.name in self._chosen:
            self._pictures[sample.name] = data_uri(outlined_centre(pixels, labels), quality=82)

    def write(self, path: Path, facts: list[Facts], **context: object) -> None:
        page = render_page(_TEMPLATE, facts=facts, pictures=self._pictures, side=SIDE, **context)
        # A file name need not be valid Unicode.
        write_text(path, page.encode(errors="replace").decode())


def outlined_centre(pixels: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """The middle of the image at full resolution, since shrinking it would hide a shifted mask."""
    top, left = (max(0, (side - SIDE) // 2) for side in pixels.shape[:2])
    window = np.s_[top : top + SIDE, left : left + SIDE]
    picture = pixels[window].copy()
    if labels is not None:
        from skimage.segmentation import find_boundaries

        picture[find_boundaries(labels[window], mode="inner")] = _OUTLINE
    return picture
