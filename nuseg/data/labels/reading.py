"""Reading and writing nuclei as instance ids, whatever form they were saved in."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tifffile

from nuseg.data.labels.annotations import Annotations, read_outlines
from nuseg.data.labels.coverage import settle
from nuseg.data.labels.drawings import Labels, Outlined, Painted, Size, rim_of, with_rims_only
from nuseg.data.labels.masks import interpret, require_filled, require_no_giant
from nuseg.data.labels.numbering import renumber
from nuseg.data.labels.rasterising import boxes_of
from nuseg.data.pixels.decoding import MAX_PIXELS, Stored, decode, reading, too_large
from nuseg.data.pixels.images import IMAGE_SUFFIXES, find_files
from nuseg.data.samples import MaskKind, Sample
from nuseg.errors import NusegError
from nuseg.support.atomic import atomic_path

if TYPE_CHECKING:
    from nuseg.data.pixels.slides import Raster

OUTLINE_SUFFIXES = frozenset({".xml", ".geojson", ".json", ".zip", ".roi"})
LABEL_SUFFIXES = IMAGE_SUFFIXES | OUTLINE_SUFFIXES | {".mat"}
# Marks a TIFF whose values are known to be ids, so that nothing has to be inferred from them.
_OWN_DESCRIPTION = "nuseg instance ids"
# In a mask without 0, an object that covers more than this is the background.
_BACKGROUND_SHARE = 0.1


def open_labels(
    path: Path,
    size: Size | None = None,
    kind: MaskKind | None = None,
    raster: Raster | None = None,
    mpp: float | None = None,
) -> Labels:
    """The one reading of someone's labels, for checking, training and scoring alike.

    A mask must have its image's `size`. Outlines lie on it, or on their own extent without it.
    The image's `raster` shows whether outlines with no region around them are all that there is.
    """
    if is_outline_file(path):
        found = read_outlines(path, mpp, getattr(raster, "offset", (0, 0)))
        return settle(found, _fitted(found, size, path), kind, raster)
    stored = _stored(path, size)
    ids, has_instances = _ids(stored, path, kind)
    if kind == "partial":
        ids = with_rims_only(ids, round(rim_of(Painted(ids, True).nucleus_areas())))
    if kind not in ("inverted", "binary", "instances") and stored.description != _OWN_DESCRIPTION:
        require_no_giant(ids, path)
        if not has_instances:
            require_filled(ids, path)
    return Painted(ids, has_instances)


def labels_of(sample: Sample, raster: Raster) -> Labels:
    """`open_labels` for a sample whose image is open."""
    assert sample.mask is not None
    return open_labels(sample.mask, raster.size, sample.mask_kind, raster, raster.mpp)


def read_labels(
    path: Path, shape: tuple[int, ...] | None = None, kind: MaskKind | None = None
) -> np.ndarray:
    """int32 (H, W): nuclei as 1..n, background as 0, and UNLABELLED where nobody labelled."""
    return as_array(open_labels(Path(path), _size(shape), kind), path)


def read_mask(
    path: Path, shape: tuple[int, ...] | None = None, kind: MaskKind | None = None
) -> tuple[np.ndarray, bool]:
    """A prediction's ids, and whether the file told nuclei apart. All else is background.

    A binary mask does not: its 8-connected components are numbered.
    """
    path = Path(path)
    if is_outline_file(path):
        found = read_outlines(path)
        return as_array(Outlined(_fitted(found, _size(shape), path), found.nuclei), path), True
    ids, has_instances = _ids(_stored(path, _size(shape)), path, kind)
    return np.maximum(ids, 0, out=ids), has_instances


def as_array(labels: Labels, path: Path) -> np.ndarray:
    """All of the labels that were read from `path`, with ids 1..n."""
    if labels.size[0] * labels.size[1] > MAX_PIXELS:
        raise too_large(path)
    return labels.ids if isinstance(labels, Painted) else renumber(labels.draw())


def write_labels(path: Path, labels: np.ndarray) -> None:
    """Save ids as a TIFF: 16-bit, which every viewer opens, unless they need 32 or a sign."""
    dtype = np.uint16 if labels.max(initial=0) < 2**16 else np.uint32
    with atomic_path(path) as draft:
        tifffile.imwrite(
            draft,
            labels.astype(np.int32 if labels.min(initial=0) < 0 else dtype),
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


def extent_of(boxes: np.ndarray) -> Size:
    """The smallest image that holds these (n, 4) boxes."""
    width, height = np.ceil(boxes[:, 2:].max(axis=0, initial=1))
    return int(width), int(height)


def _size(shape: tuple[int, ...] | None) -> Size | None:
    return None if shape is None else (shape[1], shape[0])


def _fitted(found: Annotations, size: Size | None, path: Path) -> Size:
    boxes = boxes_of([*found.nuclei, *(region.outline for region in found.regions)])
    size = size or extent_of(boxes)
    outside = np.count_nonzero(((boxes[:, 2:] < 0) | (boxes[:, :2] > size)).any(axis=1))
    if outside > len(boxes) / 4:
        raise NusegError(
            f"{outside} of the {len(boxes)} outlines in {path} lie outside its image of "
            f"{size[0]} x {size[1]} pixels. Export them in this image's own pixel coordinates."
        )
    return size


def _stored(path: Path, size: Size | None) -> Stored:
    stored = _instance_map(path) if path.suffix.lower() == ".mat" else decode(path)
    height, width = stored.values.shape[:2]
    if size not in (None, (width, height)):
        assert size is not None
        raise NusegError(
            f"{path} is {width} x {height} pixels, but its image is {size[0]} x {size[1]}. "
            "Export the mask at the image's size, or give a slide's nuclei as outlines."
        )
    return stored


def _ids(stored: Stored, path: Path, kind: MaskKind | None) -> tuple[np.ndarray, bool]:
    if stored.description == _OWN_DESCRIPTION:
        return renumber(stored.values), True
    ids, has_instances = interpret(stored, path, kind)
    has_no_zero = ids.min() > 0 and (stored.values != stored.values[0, 0]).any()
    if has_no_zero and np.bincount(ids.ravel()).max() > _BACKGROUND_SHARE * ids.size:
        raise NusegError(
            f"{path} has several values and none is 0, so all of it would be nuclei. Save the "
            "background as 0; ilastik, for one, numbers its labels from 1."
        )
    return ids, has_instances


def _instance_map(path: Path) -> Stored:
    """HoVer-Net's labels, as CoNSeP, Kumar, CPM and Lizard are published."""
    from scipy.io import matlab

    with reading(path), path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            raise NusegError(f"{path} is in MATLAB's format 7.3. Save it again with -v7.")
        shape = {name: shape for name, shape, _ in matlab.whosmat(file)}.get("inst_map", ())
        if len(shape) != 2:
            raise NusegError(
                f"{path} holds no matrix named inst_map. Save the nuclei's ids under that name."
            )
        if shape[0] * shape[1] > MAX_PIXELS:
            raise too_large(path)
        ids = matlab.loadmat(file, variable_names=["inst_map"])["inst_map"]
        return Stored(renumber(ids), description=_OWN_DESCRIPTION)
