"""What an image looks like, so that a model is not given what it has never seen.

A caller finds `appearance_of` each input, and holds it against what the model was trained on:

    found = appearance_of(raster)
    require_suitable(raster.name, found, known)             # Raises where the verdict is sure.
    if warning := doubt_about(raster.name, found, known):   # To be shown where it is not.
        ...

Refusing real H&E is worse than a miss. Blood and pigment can pass for swapped channels, and a
grey image may well be of H&E, so a bright-field model only ever doubts those two.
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
# Shrunk further, nuclei blend with what lies around them.
_MOST_SHRINK = 4
_FIELDS, _FIELD_SIDE = 24, 192
# In levels of 255.
_LEAST_CONTRAST = 12
_LEAST_COLOUR = 6
_DARK = 64
_WHITE = 200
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


_TRAIN = "Use a model of such images: `nuseg train` makes one from a few that you have labelled."
_REMEDIES = {
    Appearance.SWAPPED: "If it comes from OpenCV, reverse its channels, as in image[..., ::-1].",
    Appearance.DAB: f"{_TRAIN} If it is H&E from OpenCV, swap its red and blue channels back.",
    Appearance.GREY: (
        "Expect many nuclei to be missed. Give the colour image, or train a model on grey ones."
    ),
}


def appearance_of(raster: Raster) -> Appearance:
    """Judged from an overview and, if that is too coarse for nuclei, from a few small fields."""
    if min(raster.size) < SMALLEST_SIDE:
        return Appearance.BLANK
    overview = raster.overview(_SURVEY_SIDE)
    if max(raster.size) > _MOST_SHRINK * max(overview.shape):
        overview = _fields(raster, overview)
    survey = _survey(overview)
    pixels = survey.reshape(-1, 3)
    pixels = pixels[:: max(1, len(pixels) // _SURVEYED_PIXELS)].astype(np.float32)
    darkest, lightest = np.percentile(pixels, (0.1, 99.9), axis=0)
    if (lightest - darkest).max() < _LEAST_CONTRAST:
        return Appearance.BLANK
    if _glows(pixels) and not _is_glass_on_black(survey):
        return Appearance.FLUORESCENCE
    return _stain(pixels[pixels.max(axis=1) > _LEAST_CONTRAST])  # Less any black surround.


def is_unsuitable(found: Appearance, known: Collection[Appearance]) -> bool:
    """Whether a model that was trained on `known` would surely get it wrong."""
    return _is_new(found, known) and _is_sure(found, known)


def require_suitable(name: str, found: Appearance, known: Collection[Appearance]) -> None:
    if is_unsuitable(found, known):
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


def _fields(raster: Raster, overview: np.ndarray) -> np.ndarray:
    """uint8 (h, w, 3): fields from where the overview has detail, one below the other."""
    # The median passes over the edges of ink and of unscanned areas, which are sharp but thin.
    edges = cv2.morphologyEx(overview, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    places = np.argwhere(cv2.medianBlur(edges.max(axis=2), 7) > _LEAST_CONTRAST / 2)
    if not len(places):
        return overview
    side = min(_FIELD_SIDE, *raster.size)
    chosen = np.random.default_rng(0).permutation(places)[:_FIELDS, ::-1]
    centres = (chosen + 0.5) * raster.size / overview.shape[1::-1]
    corners = np.clip(centres - side / 2, 0, np.subtract(raster.size, side)).astype(int).tolist()
    return np.vstack([raster.region((x, y, x + side, y + side)) for x, y in corners])


def _survey(overview: np.ndarray) -> np.ndarray:
    """Averaged just enough to lose the sensor's noise."""
    size = max(1, overview.shape[1] // 3), max(1, overview.shape[0] // 3)
    return cv2.resize(overview, size, interpolation=cv2.INTER_AREA)


def _is_glass_on_black(survey: np.ndarray) -> bool:
    """At the edge of a scan, the white is one large piece. Glowing nuclei are many small ones."""
    white = (survey.min(axis=2) > _WHITE).astype(np.uint8)
    largest = cv2.connectedComponentsWithStats(white)[2][1:, cv2.CC_STAT_AREA].max(initial=0)
    return bool(largest > max(0.8 * (survey.max(axis=2) > _DARK).sum(), 0.1 * white.size))


def _glows(pixels: np.ndarray) -> bool:
    """Whether the light comes from dyes, and not from a lamp behind the tissue."""
    brightness = pixels.max(axis=1)
    floor, ground, middle, top = np.percentile(brightness, (2, 25, 50, 99.9))
    lit = pixels[brightness > (ground + top) / 2]
    if top < 2 * floor or not len(lit):
        return False
    # H&E passes red light best, so it is never green or blue where it is lightest.
    if np.median(lit[:, 0] / lit.max(axis=1)) < 0.5 and np.percentile(pixels[:, 0], 90) < _DARK:
        return True
    # Dark tissue has shades, where the ground between glowing nuclei is even.
    if ground > _DARK or ground - floor > 0.1 * (top - floor):
        return False
    if _is_grey(lit):
        return bool(middle < (ground + top) / 2)
    # Otherwise it is H&E and its glass in a black surround, unless a channel stays dark.
    return bool(np.median(lit.min(axis=1) / lit.max(axis=1)) < 0.2)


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
    # Pigment is brown too, but it is a small part of what is dark, or has eosin around it.
    least = max(0.3 * strong.sum(), 0.01 * len(strong), 10)
    if (brown & strong).sum() > least and pink.mean() < 0.05:
        return Appearance.DAB
    # Nuclei are darker and bluer than what lies around them, unless red and blue were swapped.
    blueness = red - blue
    nuclei, around = blueness[darkest].mean(), blueness[: len(blueness) // 2].mean()
    if nuclei < -0.03 and nuclei < around - 0.05 and around > -0.1:
        return Appearance.SWAPPED
    return Appearance.H_AND_E
