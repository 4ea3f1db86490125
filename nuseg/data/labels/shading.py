"""Masks that are not flat patches: blurred ones, and pictures that only pass for masks."""

from pathlib import Path

import numpy as np

from nuseg.data.pixels.decoding import Stored
from nuseg.errors import NusegError

# Blurring a mask whose foreground value is lower than this leaves too few levels to recognise.
_FAINTEST_BLURRED = 32
# A map of interiors and borders is thin and repeats its values too, but has only a few.
MOST_THIN_CLASSES = 3
# The deviation, as a share of the mean, that JPEG's noise leaves inside a painted shape.
_MOST_PAINT_VARIATION = 0.06


def is_blurred(pieces: np.ndarray, strength: np.ndarray, suspect: bool) -> bool:
    """Blur leaves slivers and specks of equal value, where nuclei are solid.

    Tiny nuclei are not solid either, so a mask that is not otherwise `suspect` must also have
    solid areas of its highest value, each with a fainter rim.
    """
    full = strength == strength.max()
    if strength.max() <= (MOST_THIN_CLASSES if suspect else _FAINTEST_BLURRED):
        return False
    solid = solid_pixels(pieces) & (pieces > 0)
    fainter = np.unique(pieces[(pieces > 0) & ~full]).size
    if np.unique(pieces[solid & ~full]).size >= 0.2 * fainter:
        return False
    if suspect:
        return True
    beside = np.concatenate([pieces[:, 1:][full[:, :-1]], pieces[1:][full[:-1]]])
    return bool((solid & full).any() and beside.all())


def solid_pixels(values: np.ndarray) -> np.ndarray:
    """Pixels whose four neighbours have their value."""
    around = np.pad(values, 1)
    return (
        (values == around[:-2, 1:-1])
        & (values == around[2:, 1:-1])
        & (values == around[1:-1, :-2])
        & (values == around[1:-1, 2:])
    )


def sharpened(strength: np.ndarray, path: Path) -> np.ndarray:
    """The foreground of a blurred binary mask. Blurred ids or colours cannot be recovered."""
    full = strength.max()
    if not full:
        return strength > 0
    plateaus = strength[solid_pixels(strength) & (strength > 0.05 * full)]
    several_levels = np.count_nonzero(plateaus < 0.5 * full) > 0.1 * plateaus.size
    bright = np.mean(strength >= 0.8 * full)
    grey = np.mean(strength > 0.2 * full) - bright
    mostly_grey = grey > min(0.4, 6 * bright)
    if full < _FAINTEST_BLURRED or several_levels or mostly_grey:
        raise not_a_mask(path)
    return strength > full / 2


def is_textured(ids: np.ndarray, strength: np.ndarray) -> bool:
    """Whether the shapes vary well inside their rims, as tissue does and paint does not."""
    import cv2

    painted = (strength > 0.2 * strength.max()).astype(np.uint8)
    inside = cv2.erode(painted, np.ones((7, 7), np.uint8)) > 0
    if not inside.any() or solid_pixels(ids)[inside].mean() > 0.05:
        return False
    return bool(strength[inside].std() > _MOST_PAINT_VARIATION * strength[inside].mean())


def not_a_mask(path: Path) -> NusegError:
    return NusegError(
        f"{path} is not a mask, or its labels were blended by JPEG or by resizing. "
        "Export it again as PNG or TIFF, and resize only by nearest neighbour."
    )


def require_one_class(stored: Stored, path: Path) -> None:
    """Refuse channels that always add up to the same, as the probabilities of classes do."""
    colours = np.atleast_3d(stored.values[::3, ::3])
    candidates = [colours] if colours.shape[2] > 1 else []
    if stored.alpha is not None:
        candidates.append(np.dstack([colours, stored.alpha[::3, ::3]]))
    for channels in candidates:
        totals = channels.sum(axis=2, dtype=np.float64)
        is_shared_out = np.ptp(totals) < 0.015 * totals.max()
        if is_shared_out and len(np.unique(channels)) > _FAINTEST_BLURRED:
            raise NusegError(
                f"{path} seems to hold the probabilities of several classes, one in each channel, "
                "and does not say which is the nuclei's. Save that channel by itself."
            )
