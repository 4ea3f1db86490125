"""What training learns from a labelled image or slide."""

from collections.abc import Iterator

import numpy as np

from nuseg.data.labels.drawings import Box, Labels, Outlined, Size, cells_of, reaching
from nuseg.data.labels.numbering import renumber
from nuseg.data.labels.reading import as_array, labels_of
from nuseg.data.pixels.images import is_slide, rescale
from nuseg.data.pixels.slides import Picture
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import Sample, evenly_spread
from nuseg.errors import NusegError

SIDE, MOST_TILES = 512, 200
# Of the surroundings that a tile takes in, and of a tile, at the model's pixel size.
MARGIN, SMALLEST_SIDE = 32, 256
MOST_PIXELS = 10**9


def is_labelled_in_part(sample: Sample) -> bool:
    """Whether a sample with labels has tissue that `labelled_parts` does not give labels for."""
    if not sample.mask or is_slide(sample.image):
        return bool(sample.mask)
    with open_raster(sample.image, sample.mpp) as raster:
        return not labels_of(sample, raster).is_whole


def labelled_parts(sample: Sample, mpp: float | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """uint8 (h, w, 3) pixels at `mpp` and their int32 ids, UNLABELLED where nobody labelled.

    A wholly labelled image comes whole. Anything else comes as up to MOST_TILES tiles of up to
    SIDE pixels, around what was labelled.
    """
    if not sample.mask:
        return
    with open_raster(sample.image, sample.mpp) as raster:
        labels, size = labels_of(sample, raster), raster.size_at(mpp)
        if labels.is_whole and isinstance(raster, Picture):
            if size[0] * size[1] > MOST_PIXELS:
                raise NusegError(
                    f"{sample.image} has over {MOST_PIXELS:,} labelled pixels at the model's pixel "
                    "size. Check its pixel size, or use a part of it."
                )
            if size == raster.size:
                yield raster.pixels, as_array(labels, sample.mask)
                return
            longest = int(np.argmax(size))
            image = rescale(raster.pixels, size[longest] / raster.size[longest])
            size = image.shape[1], image.shape[0]
            yield image, renumber(labels.draw((0, 0, *size), size))
            return
        for box in _tiles(labels, size):
            if (ids := renumber(labels.draw(box, size))).max() >= 0:
                yield raster.read(box, size), ids


def _tiles(labels: Labels, size: Size) -> list[Box]:
    scale = np.tile(np.divide(size, labels.size), 2)
    tiles: dict[Box, None] = {}
    for area in labels.labelled_boxes() * scale:
        sides = np.minimum(np.maximum(area[2:] - area[:2] + 2 * MARGIN, SMALLEST_SIDE), size)
        corner = np.floor((area[:2] + area[2:] - sides) / 2).clip(0, size - np.ceil(sides))
        tiles |= dict.fromkeys(cells_of(np.append(corner, corner + sides), size, SIDE))
    chosen = list(tiles)
    if len(chosen) > MOST_TILES and isinstance(labels, Outlined):
        # Most of so large an area may be glass.
        chosen = [box for box in chosen if reaching(labels.boxes, box / scale).size] or chosen
    return evenly_spread(chosen, MOST_TILES)
