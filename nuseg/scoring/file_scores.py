"""The scores of one file of predicted nuclei against one of true labels."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from nuseg.data.histology import USUAL_MPP
from nuseg.data.labels.annotations import read_outlines
from nuseg.data.labels.drawings import Labels, Outlined, Size, diameter_of
from nuseg.data.labels.masks import require_no_giant
from nuseg.data.labels.reading import as_array, extent_of, is_outline_file, open_labels, read_mask
from nuseg.data.pixels.images import image_mpp, is_slide
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import MaskKind
from nuseg.errors import NusegError
from nuseg.heads.watershed import split_nuclei
from nuseg.scoring.matching import Truth
from nuseg.scoring.metrics import Block, score_blocks, score_image

log = logging.getLogger(__name__)

BLOCK_SIDE = 1024
# True nuclei narrower than this are not at the usual pixel size, and are taken to be 6 µm wide.
_NARROWEST_PIXELS, _TYPICAL_MICRONS = 9, 6.0


def score_files(predicted: Path, truth: Path, mpp: float | None = None) -> dict[str, float]:
    """The metrics of one predicted mask, wherever `truth` is labelled.

    Ids are taken as they are, and a binary mask is first split into nuclei.
    """
    return score_against(Path(predicted), Truth(Path(truth), mpp=mpp))


def score_against(
    predicted: Path,
    truth: Truth,
    kind: MaskKind | None = None,
    is_foreign: bool = False,
) -> dict[str, float]:
    """`kind` is the prediction's. One that `is_foreign` may be inverted, and is checked for it."""
    assert truth.mask is not None
    if is_outline_file(predicted):
        labels = _labels(truth, None)
        if isinstance(labels, Outlined):
            return _score_outlines(predicted, labels, truth)
        instances, has_instances = read_mask(predicted, labels.size[::-1])
    else:
        instances, has_instances = read_mask(predicted, kind=kind)
        labels = _labels(truth, (instances.shape[1], instances.shape[0]))
        if is_foreign and not kind and not has_instances:
            require_no_giant(instances, predicted)

    found = instances > 0
    if not has_instances:
        instances = split_nuclei(instances > 0, mpp=truth.mpp or _likely_mpp(labels, truth.mask))
    labels = _reconsidered(labels, truth, instances)
    return score_image(found, instances, as_array(labels, truth.mask))


def _labels(truth: Truth, size: Size | None) -> Labels:
    """Only outlines need the image, for its size and to see whether they are all that there is."""
    assert truth.mask is not None
    image = truth.image if is_outline_file(truth.mask) else None
    with open_raster(image, truth.mpp) if image else nullcontext() as raster:
        if raster and size not in (None, raster.size):
            raise NusegError(
                f"The prediction of {image} is not of its size, {raster.size[0]} x "
                f"{raster.size[1]} pixels. Export the mask at the image's size."
            )
        size, mpp = (raster.size, raster.mpp) if raster else (size, truth.mpp)
        return open_labels(truth.mask, size, truth.kind, raster, mpp)


def _likely_mpp(labels: Labels, mask: Path) -> float:
    is_picture = not is_outline_file(mask) and mask.suffix.lower() != ".mat" and not is_slide(mask)
    if stated := is_picture and image_mpp(mask):
        return stated
    diameter = diameter_of(labels.nucleus_areas())
    return _TYPICAL_MICRONS / diameter if 0 < diameter < _NARROWEST_PIXELS else USUAL_MPP


def _reconsidered(labels: Labels, truth: Truth, predicted: np.ndarray | Outlined) -> Labels:
    """Outlines that may be only some of the nuclei, and no picture that says so.

    They are all of them unless the prediction has far more, since leaving out every nucleus that
    they lack would forgive each false one.
    """
    if not isinstance(labels, Outlined) or labels.regions != [] or truth.kind == "partial":
        return labels
    if not labels.is_doubtful:
        log.warning(
            "%s outlines only some nuclei, so only those are scored, and no false one is counted. "
            "Draw a Region* around each area in which all are outlined.",
            truth.mask,
        )
        return labels
    found = len(predicted.nuclei) if isinstance(predicted, Outlined) else int(predicted.max())
    if found > 2 * len(labels.nuclei) + 2:
        raise NusegError(
            f"{truth.mask} outlines {len(labels.nuclei):,} nuclei where {found:,} were predicted, "
            "and has no finished region. Draw a Region* around each area in which all are "
            "outlined, or give it the mask_kind 'complete' or 'partial' (--mask-kind)."
        )
    return replace(labels, regions=None)


def _score_outlines(path: Path, labels: Outlined, truth: Truth) -> dict[str, float]:
    """Block by block, so that memory follows the number of nuclei and not the slide's size."""
    near = labels.labelled_boxes() if labels.regions else None
    predicted = Outlined(labels.size, read_outlines(path, truth.mpp, near=near).nuclei)
    reconsidered = _reconsidered(labels, truth, predicted)
    assert isinstance(reconsidered, Outlined)
    boxes = np.vstack([predicted.boxes, labels.boxes])
    size = labels.size if truth.image else extent_of(np.vstack([boxes, [0, 0, *labels.size]]))
    predicted, labels = replace(predicted, size=size), replace(reconsidered, size=size)

    ends = (boxes.clip(0, np.tile(size, 2) - 1) // BLOCK_SIDE).astype(int)
    occupied = {
        corner
        for left, top, right, bottom in np.unique(ends, axis=0).tolist()
        for corner in product(range(top, bottom + 1), range(left, right + 1))
    }

    def blocks() -> Iterator[Block]:
        for top, left in (np.array(sorted(occupied), int) * BLOCK_SIDE).tolist():
            x0, y0 = max(left - 1, 0), max(top - 1, 0)
            box = x0, y0, min(left + BLOCK_SIDE + 1, size[0]), min(top + BLOCK_SIDE + 1, size[1])
            inner = np.s_[top - y0 : top - y0 + BLOCK_SIDE, left - x0 : left - x0 + BLOCK_SIDE]
            instances = predicted.draw(box)
            yield Block(instances, instances, labels.draw(box), (top, left), inner)

    return score_blocks(blocks, size)
