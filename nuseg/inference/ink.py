"""Tells tissue from ink and glass by colour, on pixels of about 4 µm.

Colour alone cannot tell a black or blue pen from a dark nucleus. So the nearer a colour is to
those of H&E, the wider a patch of it must be to count as ink.
"""

from typing import NamedTuple

import cv2
import numpy as np

# Nothing farther from a pixel than this decides what it is.
INFLUENCE_UM = 100.0
# Gaps between fibres and cells are tissue. A fat cell or a gland's lumen is wider.
WIDEST_GAP_UM = 20.0
# A square of this side fits in no nucleus, and one of the narrower side in no lymphocyte.
_WIDE_UM, _NARROW_UM = 44.0, 12.0
_DUST_DISTANCE_UM = 28.0
# Differences of logarithms are the same however brightly the slide was lit.
_LOG = np.log(np.arange(256, dtype=np.float32) + 8)


class Cover(NamedTuple):
    """bool (h, w): where `tissue` and `ink` are, and where whatever is found is `spurious`."""

    tissue: np.ndarray
    ink: np.ndarray
    spurious: np.ndarray


def cover_of_h_and_e(pixels: np.ndarray, mpp: float) -> Cover:
    """For uint8 (h, w, 3). A speck on bare glass is spurious unless it has a stain's colour."""
    red, green, blue = cv2.split(cv2.LUT(pixels, _LOG))
    # Both stains absorb green most. Glass may have a tint, but it has no texture.
    magenta = (red + blue) / 2 - green
    stained = (magenta > 0.08) | ((magenta > 0.015) & (_contrast(green) > 0.03))
    ink = _ink(pixels, mpp)
    stained &= ~ink
    tissue = _morph(stained, cv2.MORPH_CLOSE, WIDEST_GAP_UM, mpp) & ~ink
    return Cover(tissue, ink, ink | ~_morph(stained, cv2.MORPH_DILATE, _DUST_DISTANCE_UM, mpp))


def cover_of_bright_field(pixels: np.ndarray, mpp: float) -> Cover:
    """For other stains and for grey, where only a black pen is sure to be no stain."""
    ink = _patches(pixels.max(axis=2) < 60, _WIDE_UM, mpp)
    textured = (_contrast(pixels.min(axis=2)) > 8) & ~ink
    return Cover(_morph(textured, cv2.MORPH_CLOSE, 2 * WIDEST_GAP_UM, mpp) & ~ink, ink, ink)


def cover_of_dark_field(pixels: np.ndarray, mpp: float) -> Cover:
    """For fluorescence, where tissue is what glows, and nothing is ink."""
    glowing = _contrast(255 - pixels.max(axis=2)) > 8
    nowhere = np.zeros_like(glowing)
    return Cover(_morph(glowing, cv2.MORPH_CLOSE, 2 * WIDEST_GAP_UM, mpp), nowhere, nowhere)


def _ink(pixels: np.ndarray, mpp: float) -> np.ndarray:
    red, green, blue = (plane.astype(np.int16) for plane in cv2.split(pixels))
    brightest = np.maximum(np.maximum(red, green), blue)
    colour = brightest - np.minimum(np.minimum(red, green), blue)
    greenish = (green - red > np.maximum(12, green // 6)) & (2 * (green - red) > blue - red + 10)
    greenish |= (green - red > 50) & (3 * red < blue)  # Azure.
    vivid_blue = (blue > 140) & (blue - green > 95) & (3 * red < blue)
    black = (brightest < 70) & (6 * colour < brightest + 24)
    bluish = (blue - red > 60) & (20 * red < 11 * blue) & (green >= red - 25)
    bluish |= (blue - red > 20) & (7 * red < 2 * blue) & (green >= red - 5)
    reddish = (red - blue > 100) & (blue < green + 20) & (5 * blue < 2 * red)
    reddish |= 4 * np.maximum(green, blue) < red
    dim = (brightest < 100) & (4 * colour < brightest + 24)
    # Nuclei under green ink are not green, and leave holes in it.
    greenish = _morph(greenish, cv2.MORPH_CLOSE, _NARROW_UM, mpp)
    return (
        _morph(greenish, cv2.MORPH_DILATE, _NARROW_UM, mpp)
        | _patches(greenish | vivid_blue | black, _NARROW_UM, mpp)
        | _patches(greenish | vivid_blue | bluish | reddish | dim, _WIDE_UM, mpp)
    )


def _patches(mask: np.ndarray, width_um: float, mpp: float) -> np.ndarray:
    """The parts of `mask` that are at least so wide, with the rim in which colours mix."""
    # Beyond the image lies no ink, or a nucleus that the edge cuts would count as wide.
    cores = _morph(mask, cv2.MORPH_ERODE, width_um, mpp, borderValue=0)
    return _morph(cores, cv2.MORPH_DILATE, width_um + 8, mpp) if cores.any() else cores


def _contrast(plane: np.ndarray) -> np.ndarray:
    """How much darker each pixel is than its lightest neighbour."""
    return cv2.dilate(plane, np.ones((3, 3), np.uint8)) - plane


def _morph(
    mask: np.ndarray, operation: int, side_um: float, mpp: float, **border: int
) -> np.ndarray:
    side = 2 * round((side_um / mpp - 1) / 2) + 1
    square = np.ones((side, side), np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), operation, square, **border).view(bool)  # type: ignore[call-overload]
