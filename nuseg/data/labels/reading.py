"""Reading and writing nuclei as instance ids, whatever form they were saved in."""

from pathlib import Path

import numpy as np
import tifffile

from nuseg.data.labels.masks import interpret, renumber
from nuseg.data.pixels.decoding import decode
from nuseg.data.pixels.images import IMAGE_SUFFIXES, find_files
from nuseg.errors import NusegError
from nuseg.support.atomic import atomic_path

OUTLINE_SUFFIXES = frozenset({".xml", ".geojson", ".json"})
LABEL_SUFFIXES = IMAGE_SUFFIXES | OUTLINE_SUFFIXES
# Marks a TIFF whose values are known to be ids, so that nothing has to be inferred from them.
_OWN_DESCRIPTION = "nuseg instance ids"


def read_labels(path: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Nuclei as int32 ids 1..n on a background of 0, (H, W). See `read_mask`."""
    return read_mask(path, shape)[0]


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> tuple[np.ndarray, bool]:
    """Ids from a mask image, Aperio XML or QuPath GeoJSON, and whether the file gave instances.

    A binary mask gives none: its 8-connected components are numbered. `shape` is the image's. A
    mask image must match it, and outlines are drawn on it, or on their own extent without it.
    """
    path = Path(path)
    if is_outline_file(path):
        from nuseg.data.labels.annotations import draw_file

        return renumber(draw_file(path, shape)), True
    stored = decode(path)
    height, width = stored.values.shape[:2]
    if shape is not None and (height, width) != tuple(shape[:2]):
        raise NusegError(
            f"{path} is {width} x {height} pixels, but its image is {shape[1]} x {shape[0]}. "
            "Export the mask at the image's size."
        )
    if stored.description == _OWN_DESCRIPTION:
        return renumber(stored.values), True
    return interpret(stored, path)


def write_labels(path: Path, labels: np.ndarray) -> None:
    """Save ids as a TIFF: 16-bit, which every viewer opens, unless they need 32."""
    dtype = np.uint16 if labels.max(initial=0) < 2**16 else np.uint32
    with atomic_path(path) as draft:
        tifffile.imwrite(
            draft,
            labels.astype(dtype),
            photometric="minisblack",
            compression="zlib",
            description=_OWN_DESCRIPTION,
            metadata=None,
        )


def is_outline_file(path: Path) -> bool:
    return path.suffix.lower() in OUTLINE_SUFFIXES


def is_label_file(path: Path) -> bool:
    return path.suffix.lower() in LABEL_SUFFIXES


def find_masks(folder: Path) -> list[Path]:
    """The mask images and outline files directly in `folder`, by name."""
    return find_files(folder, LABEL_SUFFIXES)
