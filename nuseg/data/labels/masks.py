"""What a mask image's values mean: foreground, blurred foreground, ids or colours."""

from pathlib import Path

import numpy as np

from nuseg.data.histology import UNLABELLED
from nuseg.data.labels.numbering import renumber, runs_of
from nuseg.data.labels.shading import (
    MOST_THIN_CLASSES,
    is_blurred,
    is_textured,
    not_a_mask,
    require_one_class,
    sharpened,
    solid_pixels,
)
from nuseg.data.pixels.decoding import Stored, decode
from nuseg.data.samples import MaskKind
from nuseg.errors import NusegError

# With more pieces per value than this, a value does not name one nucleus.
_PIECES_PER_REUSED_VALUE = 1.5
# The pieces of one partly hidden nucleus lie within this many typical diameters.
_WIDEST_NUCLEUS = 3
_LARGEST_NUCLEUS_PIXELS = 5_000
# Ids that were saved in 8 bits start again after this many.
_MOST_IDS_IN_A_BYTE = 255
_MEANINGS = {
    "binary": "nuclei have the higher value",
    "inverted": "nuclei have the lower value",
    "instances": "each value is one nucleus",
    "border": "that is the nuclei's border",
    "classes": "each value is a kind of nucleus",
}


def interpret(stored: Stored, path: Path, kind: MaskKind | None = None) -> tuple[np.ndarray, bool]:
    """Ids 1..n, and whether the values told the nuclei apart. `kind` says what they mean."""
    require_one_class(stored, path)
    values, strength, coloured = _one_channel(stored)
    fractional = values.dtype.kind == "f" and bool((values % 1).any())
    # Cubic resizing undershoots a little, and ids may have -1 for what is unlabelled.
    lowest = -0.3 * values.max() if fractional else UNLABELLED if kind == "instances" else 0
    if not np.isfinite(values).all() or values.min() < lowest:
        raise NusegError(
            f"{path} holds negative or undefined values. Save the background as 0 and nuclei as "
            "positive numbers. If -1 marks what is unlabelled, give it the mask_kind 'instances'."
        )
    if kind == "inverted":
        values = strength = _turned_over(strength)
    if fractional and not _are_scaled_ids(values, kind):
        is_probability = values.max() < 1.5
        return _components(values >= 0.5 if is_probability else sharpened(strength, path)), False

    ids = renumber(values)
    count = int(ids.max())
    if kind == "instances":
        return ids, True
    if count == 2 and ids.min() > 0:
        if kind != "binary":
            raise _ambiguous(path, "has two values and neither is 0", "binary", "inverted")
        return _components(ids == 2), False
    if count == 1 and kind == "binary" and ids.min() > 0:  # The lower of two values, all over.
        return np.zeros_like(ids), False
    if count <= 1 and not stored.lossy:
        return _components(ids > 0), False
    if coloured and is_textured(ids, strength):
        raise not_a_mask(path)
    if kind == "border":
        return _grown_interiors(ids), True
    is_open = kind not in ("binary", "inverted", "classes") and not stored.lossy
    if is_open and count <= MOST_THIN_CLASSES and _has_lining(ids, strength):
        raise _ambiguous(path, "has a value that lines or encloses another", "border", "classes")
    if is_open and not coloured and _are_compact(ids):
        return ids, True

    from skimage.measure import label

    pieces, piece_count = label(ids, connectivity=2, return_num=True)
    if kind == "classes":
        return pieces.astype(np.int32), True
    reused = piece_count > _PIECES_PER_REUSED_VALUE * count
    like_a_photograph = coloured and bool(np.mean(ids > 0) > 0.5)
    if stored.lossy or is_blurred(pieces, strength, reused or like_a_photograph):
        return _components(sharpened(strength, path)), False
    if not is_open:
        return _components(ids > 0), False
    wrapped = count == _MOST_IDS_IN_A_BYTE
    return (_split_scattered(ids, pieces) if reused or coloured or wrapped else ids), True


def require_no_giant(ids: np.ndarray, path: Path) -> None:
    """Refuse a mask in which one object covers most of the image, as a background does."""
    most = max(ids.size / 2, _LARGEST_NUCLEUS_PIXELS)
    if np.count_nonzero(ids > 0) > most and (largest := np.bincount(ids[ids > 0]).max()) > most:
        cause = f"has one object that covers {largest / ids.size:.0%} of the image"
        raise _ambiguous(path, cause, "inverted", "binary", "instances")


def require_filled(ids: np.ndarray, path: Path) -> None:
    """Refuse a binary mask whose shapes enclose more than they cover, as drawn borders do."""
    import cv2

    outside = np.pad(ids <= 0, 1, constant_values=True).astype(np.uint8)
    cv2.floodFill(outside, None, (0, 0), 0)
    if np.count_nonzero(outside) > np.count_nonzero(ids > 0):
        raise NusegError(
            f"{path} holds hollow shapes, so it seems to show the borders of nuclei. Fill them, "
            "as Fiji's Fill Holes does, or give it the mask_kind 'binary' if it is right as it is."
        )


def looks_like_mask(path: Path) -> bool:
    """Whether a picture is flat patches on black, or a few small numbers, as tissue never is."""
    try:
        values = np.atleast_3d(decode(path).values)
    except NusegError:
        return False
    painted = values.max(axis=2) != 0
    if painted.all():
        return values.dtype.kind in "iu" and 0 < values.min() < values.max() <= MOST_THIN_CLASSES
    as_next = (values[:, 1:] == values[:, :-1]).all(axis=2)[painted[:, 1:]]
    return bool(as_next.size and as_next.mean() > 2 / 3)


def _ambiguous(path: Path, cause: str, *kinds: MaskKind) -> NusegError:
    choices = ", or ".join(f"'{kind}' if {_MEANINGS[kind]}" for kind in kinds)
    return NusegError(
        f"{path} {cause}, so it can be read in more than one way. Say which in a mask_kind column "
        f"of samples.csv, or with --mask-kind or --predicted-kind of `nuseg evaluate`: {choices}."
    )


def _are_scaled_ids(values: np.ndarray, kind: MaskKind | None) -> bool:
    """Ids that were divided by their maximum are flat patches, as probabilities never are."""
    if kind in ("binary", "inverted") or values.min() != 0:
        return False
    return kind == "instances" or _are_compact(renumber(values))


def _turned_over(values: np.ndarray) -> np.ndarray:
    """The highest value becomes the background. A mask of one value is all background."""
    return values.max() ^ values if values.dtype == bool else values.max() - values


def _contacts(ids: np.ndarray) -> np.ndarray:
    """int (n + 1, n + 1): how many pixel sides each value shares with each other value."""
    values = int(ids.max()) + 1
    sides = ((ids[1:], ids[:-1]), (ids[:, 1:], ids[:, :-1]))
    pairs = np.concatenate([(one * values + other)[one != other] for one, other in sides])
    shared = np.bincount(pairs, minlength=values**2).reshape(values, values)
    return shared + shared.T


def _has_lining(ids: np.ndarray, strength: np.ndarray) -> bool:
    """Whether a value borders mostly on others, where a nucleus borders on the background."""
    levels = np.unique(strength[ids > 0])
    if len(levels) > 1 and levels[-2] > 0.99 * levels[-1]:
        return False  # The noise of a JPEG of the highest quality.
    contacts = _contacts(ids)[1:]
    return bool((contacts[:, 1:].sum(axis=1) > 2 * contacts[:, 0]).any())


def _grown_interiors(ids: np.ndarray) -> np.ndarray:
    """The thinnest value is the border, and each of its pixels joins the nearest interior."""
    from skimage.measure import label
    from skimage.segmentation import watershed

    thickness = [np.mean(solid_pixels(ids)[ids == value]) for value in np.unique(ids[ids > 0])]
    interiors = label(np.where(ids == np.argmin(thickness) + 1, 0, ids), connectivity=1)
    grown = watershed(np.zeros(ids.shape, np.uint8), interiors, connectivity=2, mask=ids > 0)
    # A very small nucleus is all border.
    rest = _components((ids > 0) & (grown == 0))
    return np.where(rest > 0, rest + grown.max(), grown).astype(np.int32)


def _are_compact(ids: np.ndarray) -> bool:
    """Whether nearly every value is one blob, with about a run a row, and so surely an id."""
    starts, lengths = runs_of(ids)
    value, (row, column) = ids.ravel()[starts], np.divmod(starts, ids.shape[1])
    areas, runs, sides = np.bincount(value, lengths), np.bincount(value), []
    for first, last in ((row, row + 1), (column, column + lengths)):
        low, high = np.full(len(areas), ids.size), np.zeros(len(areas), int)
        np.minimum.at(low, value, first)
        np.maximum.at(high, value, last)
        sides.append(high - low)
    height, width = sides
    is_one_piece = (height <= runs) & (runs <= 1.5 * height) & (height * width <= 8 * areas)
    loose = ~(is_one_piece & (areas >= 9))[1:]
    is_rare = loose.mean() < 0.1 and areas[1:][loose].sum() < 0.1 * areas[1:].sum()
    return bool(is_rare and len(loose) != _MOST_IDS_IN_A_BYTE)


def _one_channel(stored: Stored) -> tuple[np.ndarray, np.ndarray, bool]:
    """Values that are 0 on the background, their distance from it, and whether they are colours."""
    values = stored.values
    if stored.palette is not None:
        indices, counts = np.unique(values, return_counts=True)
        used = stored.palette[indices.astype(np.intp)]
        # A palette that repeats a colour is decoration, as is a grey one such as Fiji's inverting
        # table. The indices are then the labels.
        is_display = (used == used[:, :1]).all() and indices[counts.argmax()] == 0
        if len(np.unique(used, axis=0)) == len(used) and not is_display:
            values = stored.palette[values.astype(np.intp)]
    if stored.alpha is not None and stored.alpha.min() < stored.alpha.max():
        painted = values[stored.alpha > 0]
        if (painted == painted[0]).all():
            values = stored.alpha
        else:
            values = values.copy()
            values[stored.alpha == 0] = 0
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim == 2:
        return values, values, False

    channels = (values * 255 if values.dtype.kind == "f" else values).astype(np.int32)
    colours = channels[..., 0].astype(np.int64) << 32
    colours |= channels[..., 1].astype(np.int64) << 16 | channels[..., 2]
    found, first, counts = np.unique(colours, return_index=True, return_counts=True)
    commonest = counts.argmax()
    is_pale = channels.reshape(-1, 3)[first[commonest]].min() >= 250
    background = 0 if found[0] == 0 and not is_pale else commonest
    strength = np.abs(channels - channels.reshape(-1, 3)[first[background]]).max(axis=2)
    return np.where(colours == found[background], 0, colours + 1), strength, True


def _components(foreground: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.connectedComponents(foreground.astype(np.uint8), connectivity=8)[1]


def _split_scattered(ids: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Where a value is a class or a recycled colour, each of its pieces is a nucleus."""
    from scipy.ndimage import find_objects

    areas = np.bincount(pieces.ravel())
    painted = pieces[pieces > 0]
    area_at_pixels = areas[painted]
    diameter = np.median(area_at_pixels) ** 0.5
    spans = [max(axis.stop - axis.start for axis in box) for box in find_objects(ids)]
    scattered = np.array([0, *spans]) > _WIDEST_NUCLEUS * diameter
    return renumber(np.where(scattered[ids], pieces + len(spans), ids))
