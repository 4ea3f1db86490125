"""Which mask belongs to which image: by name, never by position."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nuseg.data.pixels.images import IMAGE_SUFFIXES, SLIDE_SUFFIXES

_MASK_WORD = re.compile(
    r"(?<=.)[-_. ]((cp_)?masks?|labels?|gt|seg|(simple )?segmentation|rois|roiset)$"
)
# What Cellpose and ilastik leave beside an image, apart from its mask.
_BY_PRODUCT = re.compile(r"(.+?)[-_. ](flows|dp|cp_output|(cp_)?outlines|overlay|probabilities)")
_IMAGE_WORD = re.compile(r"(?<=.)[-_. ](image|img)$")


@dataclass(frozen=True)
class Pairing:
    """`masks` maps an image to its mask. `problems` names duplicates and masks left over.

    `claimed` has every mask that is named after an image, rivals included.
    """

    masks: dict[Path, Path]
    problems: list[str]
    claimed: set[Path]


def pair(images: Iterable[Path], masks: Iterable[Path], noun: str = "image") -> Pairing:
    """Match stems in any letter case, and failing that without `_mask`, `_label` or `_image`.

    `images` may be masks too, such as predictions, which `noun` then says.
    """
    images = list(images)
    exact = group_by_stem(images)
    problems = [
        f"{' and '.join(map(str, same))} have the same name. Rename or remove all but one."
        for same in exact.values()
        if len(same) > 1
    ]
    loose: dict[str, list[Path]] = {}
    for same in exact.values():
        loose.setdefault(bare_key(same[0]), []).append(same[0])

    claims: dict[Path, list[Path]] = {}
    for mask in masks:
        key = stem_key(mask)
        bare = _MASK_WORD.sub("", key)
        owners = (exact.get(key) or exact.get(bare) or [])[:1] or loose.get(bare_key(mask), [])
        if len(owners) == 1:
            claims.setdefault(owners[0], []).append(mask)
        elif owners:
            problems.append(f"{mask} fits {' and '.join(map(str, owners))}. Name it after one.")
        elif mask.suffix.lower() != ".zip":  # One that is named after nothing is just an archive.
            problems.append(f"{mask} matches no {noun}. Give it its {noun}'s name, or remove it.")
    problems += [
        f"{' and '.join(map(str, rivals))} are all masks of {image.name}. Keep one."
        for image, rivals in claims.items()
        if len(rivals) > 1
    ]
    claimed = {mask for rivals in claims.values() for mask in rivals}
    return Pairing({image: rivals[0] for image, rivals in claims.items()}, problems, claimed)


def group_by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(stem_key(path), []).append(path)
    return groups


def stem_key(path: Path) -> str:
    """The name without extensions: `A.svs.geojson` and `a.ome.tif` are both `a`."""
    stem = Path(path.stem)
    while stem.suffix.lower() in IMAGE_SUFFIXES | SLIDE_SUFFIXES | {".ome"}:
        stem = Path(stem.stem)
    return fold(stem.name)


def bare_key(path: Path) -> str:
    """`stem_key` without a closing `_mask` or `_image`, and so the same for both of a pair."""
    return _IMAGE_WORD.sub("", _MASK_WORD.sub("", stem_key(path)))


def fold(text: str) -> str:
    """Equal for texts that differ only in case, or in how macOS and Windows encode accents."""
    return unicodedata.normalize("NFC", text).casefold()


def by_product_of(path: Path) -> str | None:
    """The `stem_key` of the image from which a program would have drawn this picture."""
    named = _BY_PRODUCT.fullmatch(stem_key(path))
    return named[1] if named else None


def is_named_as_mask(path: Path) -> bool:
    return bool(_MASK_WORD.search(stem_key(path)))
