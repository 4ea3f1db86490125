"""From stored values of any depth to 8-bit RGB, for files, slides and arrays alike."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nuseg.data.pixels.decoding import Stored
from nuseg.errors import NusegError

# Cameras put 10, 12 or 14 bits in a 16-bit file.
_TOPS = tuple(2**bits for bits in (8, 10, 12, 14, 16))
# Odd depths and percentages are rare, so an image must fill this much of such a range.
_RARE_TOPS, _PERCENT_TOP, _FILLED_SHARE = tuple(2**bits for bits in (9, 11, 13, 15)), 101, 0.75
_OUTLYING_SHARE = 0.01
_SURVEYED_VALUES = 2**20


def full_scale(parts: Iterable[Stored], name: Path | str) -> float:
    """The top of an image's range, as 4096 is for 12 bits, from as many `parts` as it takes.

    Bright-field images come close to the top of their range, so this is the narrowest usual range
    that holds the values, less outliers such as hot pixels or a burnt-in scale bar.
    """
    survey: list[np.ndarray] = []
    for part in parts:
        if part.bits or part.palette is not None or part.values.dtype in (bool, np.uint8):
            return 1 << (part.bits or (1 if part.values.dtype == bool else 8))
        survey.append(_measurements(part.values))
        if sum(map(len, survey)) >= _SURVEYED_VALUES:
            break
    values = np.concatenate(survey)
    tops = _tops(values.dtype)
    is_float = values.dtype.kind == "f"
    if not values.size:
        if np.isnan(part.values).all():
            raise _not_brightnesses(name, np.nan, np.nan)
        return tops[-1]
    low, high = np.quantile(values.astype(np.float64), (_OUTLYING_SHARE, 1 - _OUTLYING_SHARE))
    for rare in (*_RARE_TOPS, _PERCENT_TOP) if is_float else _RARE_TOPS:
        if low >= 0 and _FILLED_SHARE * rare < high < rare and not _runs_past(values, rare):
            return rare
    for top in tops:
        ceiling = 1.25 * top if is_float else top  # Resampling and flat-fielding overshoot.
        if high < ceiling and not _runs_past(values, ceiling):
            if low > -0.1 * top:
                return top
            break
    raise _not_brightnesses(name, low, high)


def to_rgb(stored: Stored, top: float) -> np.ndarray:
    """uint8 (H, W, 3), given the `full_scale`. What is transparent or left out is white glass."""
    if stored.palette is not None:
        image = stored.palette[stored.values.astype(np.intp)]
    else:
        image = _to_bytes(stored.values, top)
    if stored.inverted:
        image = 255 - image
    if image.ndim == 2:
        image = np.repeat(image[..., None], 3, axis=2)
    if stored.alpha is not None and (alpha := _opacity(stored.alpha)).min() < 255:
        opacity = alpha[..., None].astype(np.uint16)
        tissue = image if stored.premultiplied else (image * opacity + 127) // 255
        image = np.minimum(tissue + (255 - opacity), 255).astype(np.uint8)
    if stored.missing is not None:
        image = np.where(stored.missing[..., None], np.uint8(255), image)
    return np.ascontiguousarray(image)


def _measurements(values: np.ndarray) -> np.ndarray:
    """A sample, less what pads unscanned areas in any depth: 0, NaN and the type's largest."""
    step = max(1, int(np.sqrt(values.size / _SURVEYED_VALUES)))
    values = values[::step, ::step].ravel()
    largest = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    return values[np.isfinite(values) & (values != 0) & (values != largest)]


def _tops(dtype: np.dtype) -> list[float]:
    """The ranges that a type may hold. Floats are integers as they were, or divided by 65,535."""
    if dtype.kind == "f":
        return [*(top / 65_535 for top in _TOPS), *_TOPS]
    return [min(top, int(np.iinfo(dtype).max) + 1) for top in _TOPS]


def _runs_past(values: np.ndarray, ceiling: float) -> bool:
    """Whether values go on across `ceiling`, as those of a few bright nuclei do. Outliers leap."""
    below, above = np.histogram(values, ceiling * np.array([0.8, 1, 1.25]))[0]
    return bool(above > max(below / 10, 12))


def _opacity(alpha: np.ndarray) -> np.ndarray:
    """An alpha channel need not have the depth of the colours."""
    if alpha.dtype == np.uint8:
        return alpha
    highest = alpha.max()
    return _to_bytes(alpha, next((top for top in (2, *_TOPS) if highest < top), _TOPS[-1]))


def _to_bytes(values: np.ndarray, top: float) -> np.ndarray:
    if values.dtype == np.uint8 and top == 256:
        return values
    # Dropping the low bits undoes both ways of deepening 8 bits: shifting, and stretching.
    factor, rounded = (255 / (top - 1), np.rint) if 2 <= top <= 256 else (256 / top, np.floor)
    with np.errstate(over="ignore"):
        scaled = np.multiply(values, factor, dtype=np.float32)
    np.fmin(rounded(scaled, out=scaled), 255, out=scaled)  # NaN, too, becomes glass.
    return np.maximum(scaled, 0, out=scaled).astype(np.uint8)


def _not_brightnesses(name: Path | str, low: float, high: float) -> NusegError:
    return NusegError(
        f"{name} holds values from {low:.6g} to {high:.6g}, which are not brightnesses. "
        "Give it as an 8- or 16-bit image, before any normalisation."
    )
