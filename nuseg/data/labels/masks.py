"""What a mask image's values mean: foreground, blurred foreground, ids or colours."""

from pathlib import Path

import numpy as np

from nuseg.data.pixels.decoding import Stored, decode
from nuseg.errors import NusegError

# Blurring a mask whose foreground value is lower than this leaves too few levels to recognise.
_FAINTEST_BLURRED = 32
# A map of interiors and borders is thin and repeats its values too, but has only a few.
_MOST_THIN_CLASSES = 3
# With more pieces per value than this, a value does not name one nucleus.
_PIECES_PER_REUSED_VALUE = 1.5
# The pieces of one partly hidden nucleus lie within this many typical diameters.
_WIDEST_NUCLEUS = 3


def interpret(stored: Stored, path: Path) -> tuple[np.ndarray, bool]:
    """Ids 1..n, and whether the values told the nuclei apart."""
    values, strength, coloured = _one_channel(stored)
    fractional = values.dtype.kind == "f" and bool((values % 1).any())
    # Cubic resizing undershoots a little.
    if not np.isfinite(values).all() or values.min() < (-0.3 * values.max() if fractional else 0):
        raise NusegError(
            f"{path} holds negative or undefined values. "
            "Save the background as 0 and nuclei as positive numbers."
        )
    if fractional:
        is_probability = values.max() < 1.5
        return _components(values >= 0.5 if is_probability else _sharpen(strength, path)), False

    ids = renumber(values)
    count = int(ids.max())
    if count <= 1 and not stored.lossy:
        return _components(ids > 0), False

    from skimage.measure import label

    pieces, piece_count = label(ids, connectivity=2, return_num=True)
    reused = piece_count > _PIECES_PER_REUSED_VALUE * count
    like_a_photograph = coloured and bool(np.mean(ids > 0) > 0.5)
    if stored.lossy or _is_blurred(pieces, strength, reused or like_a_photograph):
        return _components(_sharpen(strength, path)), False
    return (_split_scattered(ids, pieces) if reused or coloured else ids), True


def looks_like_mask(path: Path) -> bool:
    """Whether a picture is flat patches on black, or a few small numbers, as tissue never is."""
    try:
        values = np.atleast_3d(decode(path).values)
    except NusegError:
        return False
    painted = values.any(axis=2)
    if painted.all():
        return values.dtype.kind in "iu" and 0 < values.min() < values.max() <= _MOST_THIN_CLASSES
    as_next = (values[:, 1:] == values[:, :-1]).all(axis=2)[painted[:, 1:]]
    return bool(as_next.size and as_next.mean() > 2 / 3)


def renumber(values: np.ndarray) -> np.ndarray:
    """Positive values as int32 1..n in the same order; 0 stays 0."""
    foreground = values > 0
    found = values[foreground]
    ids = np.zeros(values.shape, np.int32)
    if found.size and found.dtype.kind in "iu" and found.max() <= values.size:
        ids[foreground] = np.cumsum(np.bincount(found.astype(np.intp)) > 0)[found]
    else:
        ids[foreground] = np.unique(found, return_inverse=True)[1] + 1
    return ids


def _one_channel(stored: Stored) -> tuple[np.ndarray, np.ndarray, bool]:
    """Values that are 0 on the background, their distance from it, and whether they are colours."""
    values = stored.values
    if stored.palette is not None:
        used = stored.palette[np.unique(values).astype(np.intp)]
        # A palette that repeats a colour is decoration, and the indices are the labels.
        if len(np.unique(used, axis=0)) == len(used):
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


def _is_blurred(pieces: np.ndarray, strength: np.ndarray, suspect: bool) -> bool:
    """Blur leaves slivers and specks of equal value, where nuclei are solid.

    Tiny nuclei are not solid either, so a mask that is not otherwise `suspect` must also have
    solid areas of its highest value, each with a fainter rim.
    """
    full = strength == strength.max()
    if strength.max() <= (_MOST_THIN_CLASSES if suspect else _FAINTEST_BLURRED):
        return False
    solid = _solid(pieces) & (pieces > 0)
    fainter = np.unique(pieces[(pieces > 0) & ~full]).size
    if np.unique(pieces[solid & ~full]).size >= 0.2 * fainter:
        return False
    if suspect:
        return True
    beside = np.concatenate([pieces[:, 1:][full[:, :-1]], pieces[1:][full[:-1]]])
    return bool((solid & full).any() and beside.all())


def _solid(values: np.ndarray) -> np.ndarray:
    """Pixels whose four neighbours have their value."""
    around = np.pad(values, 1)
    return (
        (values == around[:-2, 1:-1])
        & (values == around[2:, 1:-1])
        & (values == around[1:-1, :-2])
        & (values == around[1:-1, 2:])
    )


def _sharpen(strength: np.ndarray, path: Path) -> np.ndarray:
    """The foreground of a blurred binary mask. Blurred ids or colours cannot be recovered."""
    full = strength.max()
    if not full:
        return strength > 0
    plateaus = strength[_solid(strength) & (strength > 0.05 * full)]
    several_levels = np.count_nonzero(plateaus < 0.5 * full) > 0.1 * plateaus.size
    bright = np.mean(strength >= 0.8 * full)
    grey = np.mean(strength > 0.2 * full) - bright
    mostly_grey = grey > min(0.4, 6 * bright)
    if full < _FAINTEST_BLURRED or several_levels or mostly_grey:
        raise NusegError(
            f"{path} is not a mask, or its labels were blended by JPEG or by resizing. "
            "Export it again as PNG or TIFF, and resize only by nearest neighbour."
        )
    return strength > full / 2


def _split_scattered(ids: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Where a value is a class or a recycled colour, each of its pieces is a nucleus."""
    from scipy.ndimage import find_objects

    areas = np.bincount(pieces.ravel())
    diameter = np.sqrt(np.median(areas[pieces[pieces > 0]]))
    spans = [max(axis.stop - axis.start for axis in box) for box in find_objects(ids)]
    scattered = np.array([0, *spans]) > _WIDEST_NUCLEUS * diameter
    return renumber(np.where(scattered[ids], pieces + len(spans), ids))
