"""What an image looks like, so that a model is not given what it has never seen.

A caller finds `appearance_of` each input, and holds it against what the model was trained on:

    found = appearance_of(raster)
    require_suitable(raster.name, found, known)             # Raises where the verdict is sure.
    if warning := doubt_about(raster.name, found, known):   # To be shown where it is not.
        ...

Refusing real H&E is worse than a miss. Blood and pigment can pass for swapped channels, and a
grey image may well be of H&E, so those two are only ever doubted.
"""

from collections.abc import Collection
from enum import StrEnum

import cv2
import numpy as np

from nuseg.data.pixels.slides import Raster
from nuseg.errors import NusegError

SMALLEST_SIDE = 64
_SURVEY_SIDE = 1024
_SURVEYED_PIXELS = 128 * 128
# In levels of 255.
_LEAST_CONTRAST = 12
_LEAST_COLOUR = 6
_DARK = 64
# In optical density, summed over red, green and blue.
_FAINT = 0.6
_STRONG = 1.2


class Appearance(StrEnum):
    """`model.json` stores these values, so they do not change."""

    H_AND_E = "H&E"
    FLUORESCENCE = "fluorescence"
    DAB = "DAB immunohistochemistry"
    SWAPPED = "H&E with red and blue swapped"
    GREY = "grey bright-field"
    BLANK = "blank"


_REMEDIES = {
    Appearance.SWAPPED: "If it comes from OpenCV, reverse its channels, as in image[..., ::-1].",
    Appearance.GREY: "Give the colour image if there is one, or train a model on grey images.",
}
_TRAIN = "Use a model of such images: `nuseg train` makes one from a few that you have labelled."


def appearance_of(raster: Raster) -> Appearance:
    """Judged from an overview, so a slide takes no longer than an image."""
    if min(raster.size) < SMALLEST_SIDE:
        return Appearance.BLANK
    pixels = _survey(raster.overview(_SURVEY_SIDE))
    darkest, lightest = np.percentile(pixels, (0.1, 99.9), axis=0)
    if (lightest - darkest).max() < _LEAST_CONTRAST:
        return Appearance.BLANK
    if _glows(pixels):
        return Appearance.FLUORESCENCE
    return _stain(pixels[pixels.max(axis=1) > _LEAST_CONTRAST])  # Less any black surround.


def require_suitable(name: str, found: Appearance, known: Collection[Appearance]) -> None:
    """Refuse what a model that was trained on `known` would surely get wrong."""
    if _is_new(found, known) and _is_sure(found, known):
        raise NusegError(_mismatch(name, found, known))


def doubt_about(name: str, found: Appearance, known: Collection[Appearance]) -> str | None:
    """The warning for what `require_suitable` lets pass, though the model may get it wrong."""
    if _is_new(found, known) and not _is_sure(found, known):
        return _mismatch(name, found, known)
    return None


def _kinds(known: Collection[Appearance]) -> list[Appearance]:
    """What was too small or faint to judge in training is taken for H&E."""
    kinds = set(known) - {Appearance.BLANK} or {Appearance.H_AND_E}
    return [kind for kind in Appearance if kind in kinds]


def _is_new(found: Appearance, known: Collection[Appearance]) -> bool:
    return found != Appearance.BLANK and found not in _kinds(known)


def _is_sure(found: Appearance, known: Collection[Appearance]) -> bool:
    # The unstained parts of a DAB slide look like H&E, which no bright-field model refuses.
    only_dark_field = _kinds(known) == [Appearance.FLUORESCENCE]
    return only_dark_field or found in (Appearance.FLUORESCENCE, Appearance.DAB)


def _mismatch(name: str, found: Appearance, known: Collection[Appearance]) -> str:
    is_of_colour = Appearance.H_AND_E in _kinds(known)
    remedy = _REMEDIES.get(found, _TRAIN) if is_of_colour else _TRAIN
    return (
        f"{name} looks like {found}, and the model knows only {' and '.join(_kinds(known))}. "
        f"{remedy}"
    )


def _survey(overview: np.ndarray) -> np.ndarray:
    """float32 (n, 3): pixels from all over, averaged just enough to lose the sensor's noise."""
    height, width = overview.shape[:2]
    size = max(1, width // 3), max(1, height // 3)
    pixels = cv2.resize(overview, size, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    return pixels[:: max(1, len(pixels) // _SURVEYED_PIXELS)].astype(np.float32)


def _glows(pixels: np.ndarray) -> bool:
    """Bright things on a dark ground, which are not H&E or its glass in a black surround."""
    brightness = pixels.max(axis=1)
    ground, middle, top = np.percentile(brightness, (25, 50, 99.9))
    if ground > _DARK or top < 2 * ground:
        return False
    lit = pixels[brightness > (ground + top) / 2]
    red, green, blue = lit.T
    if _is_grey(lit):
        return bool(middle < (ground + top) / 2)
    # A dye leaves a channel dark or shines green. Light through H&E is white, pink or purple.
    transmitted = (lit.min(axis=1) > 0.2 * lit.max(axis=1)) & (red > 0.6 * np.maximum(green, blue))
    return bool(transmitted.mean() < 0.5)


def _is_grey(pixels: np.ndarray) -> bool:
    return bool(np.percentile(np.ptp(pixels, axis=1), 99.9) < _LEAST_COLOUR)


def _stain(pixels: np.ndarray) -> Appearance:
    """Told by hue in optical density, which does not depend on how much stain there is."""
    if len(pixels) < 100:
        return Appearance.BLANK
    density = -np.log((pixels + 8) / 263)
    density = density[np.argsort(density.sum(axis=1))]
    # Against the lightest parts, which takes out the tint of the lamp.
    density -= density[: len(density) // 20].mean(axis=0)
    amount = density.sum(axis=1)
    darkest = slice(-(len(density) // 100), None)
    if amount[darkest].mean() < _FAINT:
        return Appearance.BLANK
    if _is_grey(pixels):
        return Appearance.GREY

    stained = amount > 0.15 * amount[darkest].mean()
    red, green, blue = (density[stained] / amount[stained, None]).T
    pink = (green > blue) & (green > red + 0.15)
    brown = (blue > green + 0.04) & (green > red + 0.04)
    strong = amount[stained] > max(_STRONG, amount[darkest].mean() / 2)
    if (brown & strong).sum() > max(0.15 * strong.sum(), 10) and pink.mean() < 0.05:
        return Appearance.DAB
    # Nuclei are darker and bluer than what lies around them, unless red and blue were swapped.
    blueness = red - blue
    nuclei, around = blueness[darkest].mean(), blueness[: len(blueness) // 2].mean()
    if nuclei < -0.03 and nuclei < around - 0.05 and around > -0.1:
        return Appearance.SWAPPED
    return Appearance.H_AND_E
